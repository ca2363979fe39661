// Requests admitted and refused, second by second.

import { h, show } from "./dom.js";
import * as format from "./format.js";

const SERIES = [["admitted", "accent"], ["refused", "bad"]];
/** The idle time before the first request is left out, down to this. */
const LEAST_SECONDS = 90;
const LEVELS = [0, 1, 2, 3, 4];

/** The second that the pointer is over, counted from the left. It outlasts redrawing. */
let pointed = null;

/** The lowest round step of which four reach `most`. */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 4) / 4));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((step) => step * power).find((step) => 4 * step >= most);
}

export function chart(all) {
  const first = all.findIndex((second) => second.admitted || second.refused);
  const seconds = all.slice(Math.min(Math.max(0, first), all.length - LEAST_SECONDS));
  const step = roundStep(Math.max(...seconds.flatMap((second) => [second.admitted, second.refused])));
  const last = seconds.length - 1;
  const left = (index) => `${(100 * index) / last}%`;

  const plot = SERIES.map(([name, tone]) => {
    const points = seconds.map((second, x) => `${x} ${4 * step - second[name]}`).join("L");
    return [
      h("path.area", { class: tone, d: `M0 ${4 * step}L${points}V${4 * step}z` }),
      h("path.line", { class: tone, d: `M${points}` }),
    ];
  });
  const level = (nth) =>
    h("div.level", { style: { top: `${100 - 25 * nth}%` } }, h("span", format.rate(nth * step)));
  const tick = ({ time }, index) =>
    time % 60 === 0 && index < last - 5 &&
    h("span.tick", { style: { left: left(index) } }, format.minute(time * 1000));

  function cursor() {
    const second = seconds[pointed];
    return second && h(
      "div.cursor",
      { class: pointed > last / 2 && "flipped", style: { left: left(pointed) } },
      h(
        "div",
        h("p.muted", format.second(second.time * 1000)),
        SERIES.map(([name, tone]) => h("p", { class: tone }, `${format.count(second[name])} ${name}`)),
      ),
    );
  }

  function point({ type, clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    pointed = type === "pointermove" ? Math.round((last * (clientX - box.left)) / box.width) : null;
    show(currentTarget.lastChild, cursor());
  }

  return h(
    "div.chart",
    { role: "img", "aria-label": "Requests admitted and refused each second", onpointermove: point, onpointerleave: point },
    LEVELS.map(level),
    h("svg", { viewBox: `0 0 ${last} ${4 * step}`, preserveAspectRatio: "none" }, plot),
    h("div", seconds.map(tick)),
    h("div", cursor()),
  );
}
