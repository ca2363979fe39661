// Who sends the most, and who is refused the most.

import { block, override } from "../actions.js";
import { get } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, choice, meter, table } from "../widgets.js";

const WINDOWS = { "1m": "1 min", "5m": "5 min", "1h": "1 hour" };
const ORDERS = { requests: "Busiest", refused: "Most refused" };

const COLUMNS = {
  rate: ["Per second", "number wide-only", (talker) => format.rate(talker.rate)],
  usual: ["Usually", "number muted wide-only", ({ usual_rate }) => (usual_rate == null ? "–" : format.rate(usual_rate))],
  requests: ["Requests", "number", (talker) => format.count(talker.requests)],
  refused: ["Refused", "number", ({ refused }) => h("span", { class: refused ? "bad" : "muted" }, format.count(refused))],
};

/** Why no rule can name this talker, if so. */
function unnameable({ kind, subject, verbatim }) {
  if (!verbatim) return "A rule cannot name it: its text is too long, is no UTF-8, or has spaces around it.";
  return kind === "route" && subject === "unmatched" ? "These requests matched no route." : undefined;
}

export function talkerTable(talkers, kind, columns) {
  const most = Math.max(...talkers.map((talker) => talker.requests));
  function name(talker) {
    const href = !unnameable(talker) && kind !== "route" && `#/lookup?${new URLSearchParams({ [kind]: talker.subject })}`;
    const { requests, refused, limit } = talker;
    return [
      h(
        "div.row",
        h(href ? "a.subject" : "span.subject", { href, title: talker.subject }, format.subject(kind, talker.subject)),
        talker.anomalous && badge("warn", "5× usual"),
        columns.includes("refused") && refused > 0 && h("span.muted.small", limit ? `refused by ${limit}` : "refused by a rule"),
      ),
      meter([["accent", (requests - refused) / most], ["bad", refused / most]]),
    ];
  }
  const buttons = (talker) =>
    [["Override", override], ["Block", block]].map(([label, act]) =>
      action(label, () => act(talker), { unable: unnameable(talker) }),
    );
  return table(talkers, "Nobody in this time.", [
    [format.KINDS[kind], "", name],
    ...columns.map((column) => COLUMNS[column]),
    ["", "buttons", buttons],
  ]);
}

export default {
  title: "Top talkers",
  open(query) {
    const element = h("div.stack");
    const chosen = (name, options, usual) => (Object.hasOwn(options, query.get(name)) ? query.get(name) : usual);
    const state = {
      kind: chosen("kind", format.KINDS, "tenant"),
      window: chosen("window", WINDOWS, "5m"),
      by: chosen("by", ORDERS, "requests"),
    };
    const control = (name, options) =>
      choice(options, state[name], (value) => {
        state[name] = value;
        history.replaceState(null, "", `#/talkers?${new URLSearchParams(state)}`);
        refresh();
      });
    async function refresh() {
      const { kind, window, by } = state;
      const talkers = await get("top", { kind, window });
      if (kind !== state.kind || window !== state.window || by !== state.by) return;
      const rows = talkers.filter((talker) => talker[by]).sort((a, b) => b[by] - a[by]);
      show(
        element,
        h("div.row.spread", control("kind", format.KINDS), control("window", WINDOWS)),
        card("Across the fleet", control("by", ORDERS), talkerTable(rows, kind, Object.keys(COLUMNS))),
      );
    }
    return { element, refresh };
  },
};
