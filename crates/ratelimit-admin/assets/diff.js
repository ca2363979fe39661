// The lines that differ between two texts.

import { h } from "./dom.js";
import { empty } from "./widgets.js";

const CONTEXT = 3;
const MOST_CELLS = 4_000_000;
const MOST_LINES_SHOWN = 2000;

const marked = (sign, lines) => lines.map((line) => [sign, line]);

/** Each line with its sign, by the longest common subsequence. Huge changes are replaced whole. */
function compare(old, next) {
  const width = next.length + 1;
  if (old.length * width > MOST_CELLS) return [...marked("-", old), ...marked("+", next)];
  const common = new Uint16Array((old.length + 1) * width);
  const at = (i, j) => common[i * width + j];
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      common[i * width + j] = old[i] === next[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < old.length || j < next.length; ) {
    if (old[i] === next[j]) lines.push([" ", old[i++]]), j++;
    else if (j === next.length || (i < old.length && at(i + 1, j) >= at(i, j + 1))) lines.push(["-", old[i++]]);
    else lines.push(["+", next[j++]]);
  }
  return lines;
}

export function diff(before, after) {
  const [old, next] = [before, after].map((text) => text.split(/\r?\n/));
  const shorter = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === next[head]) head++;
  if (head === old.length && head === next.length) return empty("No differences.");
  while (head + tail < shorter && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const middle = (lines) => lines.slice(Math.max(0, head - CONTEXT), lines.length - tail + CONTEXT);

  const lines = compare(middle(old), middle(next));
  const isNearChange = (index) =>
    lines.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).some(([sign]) => sign !== " ");
  const shown = lines.flatMap(([sign, line], index) => {
    if (isNearChange(index)) return [[{ "+": "good", "-": "bad" }[sign], `${sign} ${line}`]];
    return isNearChange(index - 1) ? [["muted", "  ⋯"]] : [];
  });
  const hidden = shown.splice(MOST_LINES_SHOWN).length;
  if (hidden) shown.push(["warn", `  and ${hidden} more lines`]);
  return h("pre.diff", shown.map(([tone, text]) => h("div", { class: tone }, text)));
}
