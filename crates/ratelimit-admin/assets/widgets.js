// The parts that pages are made of.

import { h } from "./dom.js";
import { session } from "./session.js";

export const card = (title, tools, ...body) =>
  h("section.card", h("header.row.spread", h("h2", title), tools && h("div.row", tools)), body);

export const tile = (title, figure, unit, note, tone) =>
  h(
    "section.card.tile",
    h("h3", title),
    h("div.figure", { class: tone }, figure, unit && h("small", unit)),
    h("div.muted.small", note),
  );

export const badge = (tone, text) => h("span.badge", { class: tone }, text);

export const status = (tone, text) => h("span.badge.dot", { class: tone }, text);

export const notice = (tone, ...text) => h("p.notice", { class: tone, role: "alert" }, text);

export const empty = (text) => h("p.empty", text);

/** A main line with a quieter one under it. */
export const described = (main, note) => [h("div", main), note && h("div.muted.small", note)];

/** A bar of `[tone, share]` parts, where 1 fills it. */
export const meter = (parts, kind) =>
  h(
    "div.meter",
    { class: kind },
    parts.map(([tone, share]) => h("span", { class: tone, style: { width: `${100 * share}%` } })),
  );

/** Each column is `[heading, classes, row => cell]`. */
export function table(rows, nothing, columns) {
  if (!rows.length) return empty(nothing);
  const cells = (row) => columns.map(([, classes, cell]) => h("td", { class: classes }, cell(row)));
  const headings = columns.map(([heading, classes]) => h("th", { class: classes }, heading));
  return h(
    "div.scroll",
    h("table", h("thead", h("tr", headings)), h("tbody", rows.map((row) => h("tr", cells(row))))),
  );
}

/** One of a few `{value: label}` options. */
export const choice = (options, chosen, choose) =>
  h(
    "div.choice",
    { role: "group" },
    Object.entries(options).map(([value, label]) =>
      h("button", { "aria-pressed": String(value === chosen), onclick: () => choose(value) }, label),
    ),
  );

/** A button that changes something. `unable` says why it cannot, if so. */
export function action(label, onclick, { kind, unable } = {}) {
  const title = session.readOnly ? "This token can only read." : unable;
  return h("button", { type: "button", class: kind, disabled: Boolean(title), title, onclick }, label);
}

/** A labelled input, or a menu if it has `{value: label}` options. */
export function field({ label, note, options, value, ...input }) {
  const option = ([key, text]) => h("option", { value: key, selected: key === value }, text);
  const control = options
    ? h("select", input, Object.entries(options).map(option))
    : h("input", { value, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...input });
  return h("label", label, control, note && h("span.muted.small", note));
}

/** The fields of a form that are filled in. */
export const filled = (form) =>
  Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));

export function toast(text) {
  const element = h("div.toast", text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), 6000);
}
