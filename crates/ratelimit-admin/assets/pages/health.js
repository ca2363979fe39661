// The store's shards, and the instances.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { badge, card, described, status, table } from "../widgets.js";

const trouble = (count) => h("span", { class: count ? "bad" : "muted" }, format.count(count));

function shardTable(shards, instances) {
  const state = ({ degraded_on }) =>
    degraded_on ? status("bad", `Down for ${degraded_on} of ${instances.length}`) : status("good", "Healthy");
  return table(shards, "There is no store: counters are kept in memory.", [
    ["Shard", "", (shard) => described(h("strong", shard.address), `Shard ${shard.shard}`)],
    ["State", "tight", state],
    ["Calls", "number wide-only", (shard) => format.count(shard.calls)],
    ["Errors", "number wide-only", (shard) => trouble(shard.errors)],
    ["Timeouts", "number wide-only", (shard) => trouble(shard.timeouts)],
    ["p99", "number", (shard) => format.atMost(shard.p99_ms)],
  ]);
}

function instanceState({ policy_error, unreadable_records, health }) {
  if (health.shards.some((shard) => shard.degraded)) return status("bad", "Degraded");
  if (policy_error) return status("warn", "Old policy");
  return unreadable_records ? status("warn", "Unreadable data") : status("good", "Healthy");
}

function instanceTable(instances) {
  const name = (instance) =>
    described(
      h("div.row", h("strong", instance.name), instance.this && badge("muted", "this one"), instance.canary && badge("accent", "canary")),
      instance.policy_error ?? `Up for ${format.between(instance.started_at, instance.reported_at)}`,
    );
  return table(instances, "", [
    ["Instance", "", name],
    ["State", "tight", instanceState],
    ["Policy", "number", (it) => h("span", { title: it.policy_digest }, `v${it.policy_version}`)],
    ["Rules", "number wide-only", (it) => format.count(it.rules)],
    ["Buckets", "number wide-only", ({ health }) => format.count(health.buckets)],
    ["Table full", "number wide-only", ({ health }) => `${Math.round((100 * health.buckets) / health.capacity)}%`],
  ]);
}

export default {
  title: "Health",
  open() {
    const element = h("div.stack");
    async function refresh() {
      const [{ shards }, instances] = await Promise.all([get("traffic"), get("instances")]);
      show(
        element,
        card("Shards", h("span.muted.small", "Last minute"), shardTable(shards, instances)),
        card("Instances", h("span.muted.small", `${instances.length} live`), instanceTable(instances)),
      );
    }
    return { element, refresh };
  },
};
