// The fleet at a glance.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { badge, card, described, notice, status, table, tile } from "../widgets.js";
import { talkerTable } from "./talkers.js";

const SECONDS_AVERAGED = 10;

function tiles({ seconds, shards, check_p99_ms }) {
  const recent = seconds.slice(-SECONDS_AVERAGED);
  const mean = (name) => recent.reduce((sum, second) => sum + second[name], 0) / recent.length;
  const [admitted, refused] = [mean("admitted"), mean("refused")];
  const down = shards.filter((shard) => shard.degraded_on).length;
  const store = down
    ? ["Degraded", null, `${down} of ${format.plural(shards.length, "shard")} down`, "bad"]
    : shards.length
      ? ["Healthy", null, `${format.plural(shards.length, "shard")} answering`, "good"]
      : ["In memory", null, "Counters are this process's own"];
  return h(
    "div.columns.tiles",
    tile("Admitted", format.rate(admitted), "/s", `Last ${SECONDS_AVERAGED} seconds`),
    tile("Refused", format.rate(refused), "/s", `${format.percent(refused, admitted + refused)} of requests`),
    tile("Check time", format.atMost(check_p99_ms), null, "99th percentile, last minute"),
    tile("Store", ...store),
  );
}

function limitTable(limits) {
  const name = (limit) => [h("strong", limit.name), " ", limit.shadow && badge("warn", "shadow")];
  const refused = (limit) =>
    h("span", { class: limit.refused_rate ? (limit.shadow ? "warn" : "bad") : "muted" }, format.rate(limit.refused_rate));
  return table(limits, "The policy has no limits.", [
    ["Limit", "", (limit) => described(name(limit), limit.description ?? "Added by an override.")],
    ["Admitted/s", "number", (limit) => format.rate(limit.admitted_rate)],
    ["Refused/s", "number", refused],
  ]);
}

function warnings({ shards }, talkers) {
  const down = shards.filter((shard) => shard.degraded_on).map((shard) => shard.address);
  const [odd] = talkers.filter((talker) => talker.anomalous);
  return [
    down.length > 0 &&
      notice("bad", `No answer from ${down.join(", ")}. `, h("a", { href: "#/outages" }, "See what is passing")),
    odd &&
      notice(
        "warn",
        `${format.KINDS[odd.kind]} `,
        h("strong.subject", format.subject(odd.kind, odd.subject)),
        " is at five times its usual rate or more. ",
        h("a", { href: `#/talkers?kind=${odd.kind}&window=1m` }, "See top talkers"),
      ),
  ];
}

/** The first five by `measure`, of the most telling kind that has any. */
function leaders(title, talkers, measure) {
  const having = talkers.filter((talker) => talker[measure]);
  const kind = ["tenant", "api_key", "ip", "route"].find((kind) => having.some((it) => it.kind === kind)) ?? "tenant";
  const rows = having.filter((talker) => talker.kind === kind).sort((a, b) => b[measure] - a[measure]);
  const link = h("a.small", { href: `#/talkers?kind=${kind}&by=${measure}` }, "Last 5 minutes →");
  return card(title, link, talkerTable(rows.slice(0, 5), kind, [measure]));
}

export default {
  title: "Overview",
  open() {
    const element = h("div.stack");
    async function refresh() {
      const [traffic, talkers] = await Promise.all([get("traffic"), get("top")]);
      show(
        element,
        warnings(traffic, talkers),
        tiles(traffic),
        card("Requests a second", [status("accent", "Admitted"), status("bad", "Refused")], chart(traffic.seconds)),
        h("div.columns", leaders("Busiest", talkers, "requests"), leaders("Most refused", talkers, "refused")),
        card("Limits", h("span.muted.small", "Last minute"), limitTable(traffic.limits)),
      );
    }
    return { element, refresh };
  },
};
