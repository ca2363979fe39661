// Asks for a change's details and its reason, and makes it.

import { h, show } from "./dom.js";
import { field, filled, notice, toast } from "./widgets.js";

const REASON = { name: "reason", label: "Reason", required: true, note: "Kept in the audit log." };
const NOT_SPREAD = "Only this instance has it so far: it spreads when the store is back.";

/** `submit` gets the fields that are filled in. The dialog stays open until it succeeds. */
export function confirmChange({ title, text, fields = [], verb, danger, submit, done }) {
  const problem = h("div", { hidden: true });
  const button = h("button", { class: danger ? "danger" : "primary" }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", title),
    h("p.muted", text),
    [...fields, REASON].map(field),
    problem,
    h("footer.row", cancel, button),
  );
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();

  async function onsubmit(event) {
    event.preventDefault();
    button.disabled = true;
    try {
      const reply = await submit(filled(form));
      dialog.close();
      toast(reply?.spread === false ? `${done} ${NOT_SPREAD}` : done);
      dispatchEvent(new Event("stale"));
    } catch (error) {
      problem.hidden = false;
      show(problem, notice("bad", error.message));
    }
    button.disabled = false;
  }
}
