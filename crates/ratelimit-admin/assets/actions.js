// What an operator can do about a subject.

import { get, post } from "./api.js";
import { confirmChange } from "./dialog.js";
import * as format from "./format.js";
import { toast } from "./widgets.js";

const DURATIONS = { "10m": "10 minutes", "30m": "30 minutes", "1h": "1 hour", "24h": "1 day", "7d": "1 week" };
const WHO = [
  { name: "kind", label: "Match by", options: format.KINDS },
  { name: "subject", label: "Value", required: true, note: "Addresses and networks may be CIDR ranges." },
];

const lasting = (options) => ({ name: "duration", label: "For", options, value: "1h" });

/** A dialog about `talker`, or about whoever the operator names in it. */
function about(talker, { verb, fields, submit, ...dialog }) {
  const name = talker && format.subject(talker.kind, talker.subject);
  confirmChange({
    ...dialog,
    verb,
    title: `${verb} ${name ?? "a subject"}`,
    fields: talker ? fields : [...WHO, ...fields],
    submit({ kind = talker?.kind, subject = talker?.subject, ...rest }) {
      return submit({ match: { [kind]: subject }, ...rest });
    },
  });
}

const listing = (path, dialog) => (talker) =>
  about(talker, {
    ...dialog,
    fields: [lasting({ ...DURATIONS, "": "Until it is ended" })],
    submit: (rule) => post(path, rule),
  });

export const block = listing("blocks", {
  verb: "Block",
  text: "Every instance refuses all of its requests.",
  done: "Blocked.",
  danger: true,
});

export const allow = listing("allows", {
  verb: "Allow",
  text: "Its requests skip every limit.",
  done: "Allowed.",
});

export async function override(talker) {
  const traffic = await get("traffic").catch((error) => toast(error.message));
  if (!traffic) return;
  const limits = traffic.limits.filter((limit) => limit.description);
  // Only a limit that counts by this very attribute is the subject's own.
  const own = limits.filter(({ per }) => per.includes(talker?.kind));
  const likely = own.find(({ name }) => name === talker.limit) ?? own.find(({ per }) => per.length === 1);
  const options = Object.fromEntries(limits.map(({ name }) => [name, `Change “${name}”`]));
  about(talker, {
    verb: "Override",
    text: "Changes one of the policy's limits for it, or adds a limit on all of its requests together.",
    done: "The override is in force.",
    fields: [
      { name: "limit", label: "Limit", options: { ...options, "": "Add a temporary limit" }, value: likely?.name ?? "" },
      { name: "rate", label: "Rate", required: true, placeholder: "500/s" },
      lasting(DURATIONS),
    ],
    submit: (rule) => post("overrides", rule),
  });
}
