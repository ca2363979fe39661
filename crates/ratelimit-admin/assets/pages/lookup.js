// How one subject stands with its limits. What is typed stays out of the address bar: it may be a key.

import { allow, block, override } from "../actions.js";
import { post } from "../api.js";
import { confirmChange } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, described, field, filled, meter, notice, table } from "../widgets.js";

const FIELDS = [
  { name: "tenant", label: "Tenant", placeholder: "acme" },
  { name: "api_key", label: "API key or its digest", placeholder: "digest:…" },
  { name: "ip", label: "Address", placeholder: "203.0.113.7" },
  { name: "request", label: "Request", placeholder: "POST /v1/coupons/apply" },
  { name: "others", label: "Other attributes", placeholder: "plan=pro, user=42", pattern: "[^=,]+=[^,]+(,[^=,]+=[^,]+)*" },
];

function identityOf({ request, others, ...named }) {
  const [path, method] = request?.trim().split(/\s+/).reverse() ?? [];
  const pairs = others?.split(",").map((pair) => pair.split(/=(.*)/, 2).map((part) => part.trim())) ?? [];
  return { ...Object.fromEntries(pairs), ...named, ...(path && { path }), ...(method && { method }) };
}

function reset(identity, limit) {
  confirmChange({
    title: limit ? `Refill “${limit.name}”` : "Refill all of its limits",
    text: limit?.global ? "All callers share this bucket." : "Every instance forgets what this subject has used.",
    verb: "Refill",
    done: "Refilled.",
    submit: ({ reason }) => post("reset", { identity, limit: limit?.name, reason }),
  });
}

function usageCard(identity, { blocked, exempt, limits }) {
  function name({ name, shadow, global, quota, window_seconds, remaining }) {
    const allowance = window_seconds ? `in ${format.between(0, window_seconds * 1000)}` : "at a time";
    const left = Math.min(1, remaining / (quota || 1));
    return [
      described(
        h("div.row", h("strong", name), shadow && badge("warn", "shadow"), global && badge("muted", "shared")),
        `${format.count(quota)} ${allowance}`,
      ),
      meter([[left < 0.2 ? "bad" : "good", left]], "track"),
    ];
  }
  // With several attributes filled in, a rule would have to guess which one is meant.
  const kinds = Object.keys(format.KINDS).filter((kind) => identity[kind]);
  const talker = kinds.length === 1 ? { kind: kinds[0], subject: identity[kinds[0]] } : undefined;
  const tools = [
    blocked && badge("bad", "Blocked"),
    exempt && badge("good", "Skips all limits"),
    action("Refill all", () => reset(identity), { unable: !limits.some((limit) => !limit.global) && "It has no bucket of its own." }),
    [["Override", override], ["Allow", allow], ["Block", block]].map(([label, act]) => action(label, () => act(talker))),
  ];
  const buckets = table(limits, "No limit counts this subject.", [
    ["Limit", "", name],
    ["Left", "number", (limit) => h("span", { class: !limit.remaining && "bad" }, format.count(limit.remaining))],
    ["Full in", "number wide-only", ({ reset_seconds }) => (reset_seconds ? format.between(0, reset_seconds * 1000) : "–")],
    ["", "buttons", (limit) => limit.window_seconds && action("Refill", () => reset(identity, limit))],
  ]);
  return card("Its limits", tools, buckets);
}

export default {
  title: "Look up",
  open(query) {
    const given = { ...Object.fromEntries(query), ip: query.get("ip") ?? query.get("network") };
    const result = h("div.stack");
    const form = h(
      "form.padded.stack",
      { onsubmit },
      h("div.columns.narrow", FIELDS.map((it) => field({ ...it, value: given[it.name] }))),
      h("div.row", h("button.primary", "Look up"), h("span.muted.small", "Fill in any of them. Nothing is charged.")),
    );
    let identity = identityOf(filled(form));

    function onsubmit(event) {
      event.preventDefault();
      identity = identityOf(filled(form));
      refresh();
    }

    async function refresh() {
      const asked = identity;
      if (!Object.keys(asked).length) return show(result);
      const usage = await post("usage", { identity: asked }).catch((error) => error);
      if (usage.status === 401) throw usage;
      if (asked === identity) show(result, usage instanceof Error ? notice("bad", usage.message) : usageCard(asked, usage));
    }
    return { element: h("div.stack", h("section.card", form), result), refresh };
  },
};
