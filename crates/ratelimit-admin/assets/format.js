// Numbers, times and subjects as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const fine = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const UNITS = [["d", 86_400], ["h", 3600], ["min", 60], ["s", 1]];

export const count = (number) => whole.format(number);

export const rate = (number) => (number < 10 ? fine : number < 1000 ? whole : brief).format(number);

export const percent = (part, all) => `${rate(all ? (100 * part) / all : 0)}%`;

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** The bound of a latency bucket. */
export function atMost(ms) {
  if (ms == null) return "–";
  return ms >= 1000 ? "> 100 ms" : ms < 1 ? `≤ ${rate(ms * 1000)} µs` : `≤ ${rate(ms)} ms`;
}

export const minute = (time) => new Date(time).toLocaleTimeString([], clock);

export const second = (time) => new Date(time).toLocaleTimeString([], { ...clock, second: "2-digit" });

export const moment = (time) =>
  `${new Date(time).toLocaleDateString([], { month: "short", day: "numeric" })}, ${second(time)}`;

/** The time between two moments, in its two largest units. */
export function between(start, end = Date.now()) {
  const seconds = Math.max(0, Math.round((new Date(end) - new Date(start)) / 1000));
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "under 1 s";
  const [[unit, size], [nextUnit, nextSize] = []] = UNITS.slice(first);
  const rest = Math.floor((seconds % size) / nextSize);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${nextUnit}` : ""}`;
}

export const KINDS = {
  tenant: "Tenant",
  api_key: "API key",
  route: "Route",
  network: "Network",
  ip: "Address",
};

/** Of a digest, enough to tell it from others. Of a key that the operator typed, nothing. */
export const subject = (kind, text) =>
  kind !== "api_key" ? text : text.startsWith("digest:") ? `${text.slice(0, 17)}…` : "this key";

/** A rule's `match`, in words. */
export function callers(match = {}) {
  const clauses = Object.entries(match).map(([kind, values]) => {
    const all = [values].flat();
    const named = all.slice(0, 3).map((value) => subject(kind, value)).join(", ");
    return `${kind} ${named}${all.length > 3 ? ` and ${count(all.length - 3)} more` : ""}`;
  });
  return clauses.join(" and ") || "everybody";
}
