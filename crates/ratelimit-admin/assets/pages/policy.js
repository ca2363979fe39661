// The policy: an editor, what it would change, and the earlier versions.

import { call, get, post } from "../api.js";
import { confirmChange } from "../dialog.js";
import { diff } from "../diff.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { action, badge, card, described, notice, table, toast } from "../widgets.js";

const OWNERS = { file: "A file owns this policy", code: "The app's code owns this policy" };
const ROLLOUTS = { "": "Every instance", 10: "A canary: 10% of instances", 50: "A canary: 50% of instances" };

/** The version being edited, and the editor's text. They outlast a visit to another page. */
const draft = { base: null, text: "" };

const isEdited = () => draft.base !== null && draft.text !== draft.base.text;

addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());

async function fetchPolicy(version) {
  const response = await call("GET", "policy", { query: { version } });
  const [tag, owner] = ["etag", "policy-owner"].map((name) => response.headers.get(name));
  // A text area holds no carriage returns.
  const text = (await response.text()).replaceAll("\r\n", "\n");
  return { version: Number(tag.replace(/\D/g, "")), owner, text };
}

const put = async (query, headers) =>
  (await call("PUT", "policy", { query, headers: { "content-type": "application/toml", ...headers }, body: draft.text })).json();

function summary({ added, changed, removed, dormant_rules }) {
  const lines = Object.entries({ Adds: added, Changes: changed, Removes: removed })
    .filter(([, names]) => names.length)
    .map(([verb, names]) => `${verb} ${names.join(", ")}.`);
  if (dormant_rules.length) lines.push(`${format.plural(dormant_rules.length, "live rule")} would have no effect.`);
  return notice(dormant_rules.length ? "warn" : "good", ["The policy is valid.", ...lines].join(" "));
}

function selectLine(editor, line) {
  const lines = editor.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  editor.focus();
  editor.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
  editor.scrollTop = (line - 5) * parseFloat(getComputedStyle(editor).lineHeight);
}

function versionTable(versions, unable, compare) {
  const [newest] = versions;
  const rollBack = ({ version }) =>
    confirmChange({
      title: `Roll back to version ${version}`,
      text: "Its text becomes a new version on every instance. Counters and live rules stay.",
      verb: "Roll back",
      done: "Rolled back.",
      submit: ({ reason }) => post("policy/rollback", { version, reason }),
    });
  const promote = () =>
    confirmChange({
      title: `Promote version ${newest.version}`,
      text: "The canary goes to every instance.",
      verb: "Promote",
      done: "Promoted.",
      submit: (why) => post("policy/promote", why),
    });
  const buttons = (it) =>
    it === newest
      ? it.canary && action("Promote", promote)
      : [h("button", { onclick: () => compare(it) }, "Compare"), action("Roll back", () => rollBack(it), { unable })];
  const name = (it) =>
    h("div.row", h("strong", `v${it.version}`), it.reason, it.canary && badge("accent", `canary, ${it.canary}%`));
  return table(versions, "", [
    ["Version", "", (it) => described(name(it), `${it.operator}, ${format.moment(it.time)}`)],
    ["", "buttons", buttons],
  ]);
}

export default {
  title: "Policy",
  open() {
    const editor = h("textarea", { "aria-label": "The policy", spellcheck: "false", autocapitalize: "off", oninput }, draft.text);
    const [notices, tools, changes, history] = ["stack", "row", "stack", "stack"].map((kind) => h(`div.${kind}`));
    let [versions, verdict, compared] = [[], null, null];

    function oninput() {
      [draft.text, verdict, compared] = [editor.value, null, null];
      draw();
    }

    async function load() {
      draft.base = await fetchPolicy();
      editor.value = draft.base.text;
      oninput();
    }

    async function validate() {
      const result = await put({ dry_run: true }).catch((error) => error);
      verdict = result instanceof Error ? () => notice("bad", result.message) : () => summary(result);
      if (result.line) selectLine(editor, result.line);
      draw();
      return !(result instanceof Error);
    }

    async function publish() {
      if (!(await validate())) return;
      confirmChange({
        title: "Publish the policy",
        text: "It is in force within a second. Counters and live rules stay.",
        fields: [{ name: "canary", label: "To", options: ROLLOUTS, value: "" }],
        verb: "Publish",
        done: "Published.",
        async submit(query) {
          const reply = await put(query, { "if-match": `"${draft.base.version}"` });
          await load();
          return reply;
        },
      });
    }

    async function compare({ version }) {
      compared = await fetchPolicy(version).catch((error) => toast(error.message));
      draw();
      changes.scrollIntoView({ block: "nearest" });
    }

    /** Keeps the edits, and shows them against the version that somebody else has made. */
    async function rebase() {
      draft.base = await fetchPolicy();
      draw();
    }

    function draw() {
      const { base } = draft;
      const unable = OWNERS[base.owner] && `${OWNERS[base.owner]}: change it there.`;
      const isBehind = isEdited() && versions[0]?.version > base.version;
      const messages = [
        unable && notice("muted", `${unable} You can still check a change here.`),
        isBehind && notice("warn", `Version ${versions[0].version} appeared while you were editing. `,
          h("button", { onclick: rebase }, "Compare my text with it")),
        verdict?.(),
      ];
      show(notices, messages);
      notices.hidden = !notices.firstChild;
      show(
        tools,
        badge("muted", `v${base.version}`),
        h("button", { disabled: !isEdited(), onclick: load }, "Discard"),
        action("Validate", validate),
        action("Publish", publish, { kind: "primary", unable: unable ?? (!isEdited() && "Nothing has been edited.") }),
      );
      show(
        changes,
        compared
          ? card(`What rolling back to v${compared.version} would change`, null, diff(base.text, compared.text))
          : card("Your changes", null, diff(base.text, draft.text)),
      );
      show(history, card("Versions", null, versionTable(versions, unable, compare)));
    }

    async function refresh() {
      versions = await get("policy/versions");
      if (!isEdited() && versions[0]?.version !== draft.base?.version) await load();
      draw();
    }

    const columns = h("div.columns", card("Editor", tools, h("div.padded", editor)), h("div.stack", changes, history));
    return { element: h("div.stack", Object.assign(notices, { hidden: true }), columns), refresh };
  },
};
