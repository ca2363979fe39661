// The degraded ledger.

import { call, get } from "../api.js";
import { h, show } from "../dom.js";
import * as format from "../format.js";
import { card, described, empty, status, table, toast } from "../widgets.js";

const ROWS_SHOWN = 10;
const OUTAGES_SHOWN = 30;

async function download() {
  const response = await call("GET", "degraded", { query: { format: "csv" } });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: "degraded.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function passed(heading, rows) {
  const named = rows.filter((row) => row.subject !== null).slice(0, ROWS_SHOWN);
  const requests = rows.slice(named.length).reduce((sum, row) => sum + row.requests, 0);
  const name = ({ subject, request_ids }) =>
    request_ids ? described(h("span.subject", subject), request_ids[0] && h("code", request_ids[0])) : h("span.muted", "All others");
  return table(requests ? [...named, { requests }] : named, "", [
    [heading, "", name],
    ["Passed", "number", (row) => format.count(row.requests)],
  ]);
}

function outageCard(outage) {
  const { start, end, admitted, refused } = outage;
  const lasted = format.between(start, end ?? undefined);
  const state = !end
    ? status("bad", `Ongoing for ${lasted}`)
    : status("warn", `Lasted ${lasted}`);
  return card(
    `Shard ${outage.shard} at ${outage.address}`,
    [h("span.muted.small", format.moment(start)), state],
    h(
      "div.padded",
      described(
        [h("strong", format.count(admitted)), " passed and ", h("strong", format.count(refused)),
          ` were refused, on ${format.plural(outage.instances, "instance")}.`],
        outage.cause,
      ),
    ),
    admitted > 0 &&
      h("div.columns.narrow", passed("Tenant", outage.tenants), passed("Route", outage.routes), passed("Network", outage.networks)),
  );
}

function hiccupCard(hiccups) {
  const list = table(hiccups.slice(0, OUTAGES_SHOWN), "", [
    ["Shard", "", (hiccup) => described(hiccup.address, hiccup.cause)],
    ["When", "number", (hiccup) => format.moment(hiccup.start)],
    ["Passed", "number", (hiccup) => format.count(hiccup.admitted)],
  ]);
  return card("Hiccups", h("span.muted.small", "Too few failures to open a breaker"), list);
}

export default {
  title: "Outages",
  open() {
    const element = h("div.stack");
    const onclick = () => download().catch((error) => toast(error.message));
    async function refresh() {
      const ledger = await get("degraded");
      const { outages = [], hiccups = [] } = Object.groupBy(ledger, (it) => (it.breaker_opened ? "outages" : "hiccups"));
      outages.sort((a, b) => Boolean(a.end) - Boolean(b.end));
      show(
        element,
        h("div.row.spread", h("p.muted", "What passed while a shard of the store did not answer."), h("button", { onclick }, "Export CSV")),
        outages.slice(0, OUTAGES_SHOWN).map(outageCard),
        !outages.length && h("section.card", empty("No running instance has seen an outage.")),
        hiccups.length > 0 && hiccupCard(hiccups),
        Math.max(outages.length, hiccups.length) > OUTAGES_SHOWN && empty("The export has the older ones."),
      );
    }
    return { element, refresh };
  },
};
