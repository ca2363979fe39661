// The blocks, overrides and allows that are in force.

import { allow, block, override } from "../actions.js";
import { call, list } from "../api.js";
import { confirmChange } from "../dialog.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, described, table } from "../widgets.js";

const SHOWN = 200;
const LISTS = [
  { path: "blocks", title: "Blocks", noun: "block", add: block },
  { path: "overrides", title: "Overrides", noun: "override", add: override },
  { path: "allows", title: "Allows", noun: "allow", add: allow },
];

/** What an override does, in words. */
function effect({ limit, rate, per, routes, on_failure, degraded_share }) {
  const parts = [
    rate != null ? (limit ? `“${limit}” is ${rate}` : `at most ${rate}`) : limit && `for “${limit}”`,
    per?.length && `per ${per.join(" and ")}`,
    routes && `on ${routes.join(", ")}`,
    on_failure && `on failure: ${on_failure}`,
    degraded_share && `degraded share ${degraded_share}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function listCard({ path, title, noun, add }, { items, total }) {
  const end = (rule) =>
    confirmChange({
      title: `End this ${noun}`,
      text: `It is for ${format.callers(rule.match)}.`,
      verb: "End",
      done: `The ${noun} has ended.`,
      submit: async (query) => (await call("DELETE", `${path}/${rule.id}`, { query })).json(),
    });
  const whom = (rule) =>
    described(
      [h("span.subject", format.callers(rule.match)), " ", rule.dormant && badge("warn", "no effect")],
      rule.dormant ?? effect(rule),
    );
  const tools = [
    total > items.length && h("span.muted.small", `The newest ${items.length} of ${format.count(total)}`),
    action(`Add ${noun}`, () => add()),
  ];
  return card(
    title,
    tools,
    table(items, `No ${noun}s.`, [
      ["For", "", whom],
      ["Why", "wide-only third", (rule) => described(rule.reason, `${rule.operator}, ${format.moment(rule.created_at)}`)],
      ["Ends in", "number steady", ({ expires_at }) => (expires_at ? format.between(Date.now(), expires_at) : "Never")],
      ["", "buttons", (rule) => action("End", () => end(rule))],
    ]),
  );
}

export default {
  title: "Rules",
  open() {
    const element = h("div.stack");
    async function refresh() {
      show(element, await Promise.all(LISTS.map(async (it) => listCard(it, await list(it.path, SHOWN)))));
    }
    return { element, refresh };
  },
};
