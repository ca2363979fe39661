// Who changed what, and why.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { card, described, table } from "../widgets.js";

const STEP = 50;
const MOST = 10_000;
const ACTIONS = {
  add_block: "Blocked",
  end_block: "Ended a block",
  add_allow: "Allowed",
  end_allow: "Ended an allow",
  add_override: "Added an override",
  end_override: "Ended an override",
  reset: "Refilled",
  publish_policy: "Published a policy",
  promote_policy: "Promoted a canary",
  roll_back_policy: "Rolled the policy back",
  reload_policy: "Reloaded the policy file",
};

function change({ action, reason, before, after }) {
  const match = (after ?? before)?.match ?? before?.identity ?? after?.identity;
  const side = (name, value) => value != null && h("pre", `${name}: ${JSON.stringify(value, null, 2)}`);
  return [
    h("div", h("strong", ACTIONS[action] ?? action), match && [" · ", h("bdi", format.callers(match))]),
    h("details", h("summary", reason), side("Before", before), side("After", after)),
  ];
}

export default {
  title: "Audit log",
  open() {
    const element = h("div.stack");
    let limit = STEP;
    function showMore() {
      limit = Math.min(MOST, limit + STEP);
      refresh();
    }
    async function refresh() {
      const entries = await get("audit", { limit });
      const log = table(entries, "Nothing has been changed.", [
        ["Who", "tight", (entry) => described(entry.operator, format.moment(entry.time))],
        ["What and why", "", change],
      ]);
      const more = entries.length === limit && h("div", h("button", { onclick: showMore }, "Show older"));
      show(element, card("Changes, newest first", null, log), more);
    }
    return { element, refresh };
  },
};
