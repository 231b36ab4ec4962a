// One node's view.

import { revoke } from "./actions.js";
import { call } from "./api.js";
import { chartWithLegend } from "./chart.js";
import { showDoctor } from "./doctor.js";
import { byId, element, fill, prose } from "./dom.js";
import { factList, nextStep, since, state } from "./parts.js";
import { ago, count, grouped, localTime, roundTrip, size, span } from "./text.js";
import { timeline } from "./timeline.js";
import { view } from "./view.js";
import { showWaiting } from "./waiting.js";

// What the list lacks: the node's `name`, with its `record` or an `error`.
let fetched = {};

export async function readDetail(fleet) {
  const node = fleet.nodes.get(view.node);
  if (!node || node.isAgent) return;
  const { name } = node;
  try {
    fetched = { name, record: await call(`nodes/${encodeURIComponent(name)}`) };
  } catch (failure) {
    fetched = { name, error: failure.message };
  }
}

function diagnosisOf({ diagnosis }, now) {
  const { health, cause, summary, next, outage } = diagnosis;
  return element("div", { class: `callout ${health}`, "data-cause": cause },
    element("p", "", element("b", "", state(health)), " ", diagnosis.since && element("span", "faint", since(diagnosis.since, now))),
    element("p", "summary", prose(summary)),
    outage && element("p", "", outage.summary),
    nextStep(next));
}

function trafficOf(node, fleet) {
  const series = fleet.traffic.of(node);
  const { traffic } = node;
  const why = node.connected ? fleet.trafficError || "nothing counts this tunnel's bytes" : "it has no tunnel";
  return [
    series ? chartWithLegend(series, "Now") : element("p", "faint", `Not known: ${why}.`),
    factList({
      "For streams": traffic && size(traffic.streams),
      "For pods": traffic && size(traffic.podNetwork),
      "For the API": traffic && size(traffic.api),
      "Overhead": traffic && size(traffic.overhead),
      "TCP's payload": "bytesSent" in node && `${size(node.bytesReceived)} from it, ${size(node.bytesSent)} to it`,
      "A month": traffic?.month && `${size(traffic.month)} at this rate`,
    }),
  ];
}

const factsOf = (node, record, now) => factList({
  "Record": node.state,
  "Last seen": node.connected ? "now" : node.lastSeen && `${localTime(node.lastSeen)} (${ago(node.lastSeen, now)})`,
  "Version": node.version,
  "Reached by": node.protocol ?? node.via,
  "From": node.from,
  "Held by": node.server,
  "Round trip": node.roundTripMicroseconds && roundTrip(node.roundTripMicroseconds),
  "Reconnections": "reconnections" in node && count(node.reconnections),
  "Streams": `${count(node.streams)} ${node.detached ? "kept until it is back" : "open"}` +
    (node.resumedStreams || node.lostStreams ? `, ${count(node.resumedStreams)} resumed, ${count(node.lostStreams)} lost` : ""),
  "API cache": node.apiCache && `${node.apiCache.mode}, ${node.apiCache.state}` +
    (node.apiCache.ageSeconds ? ` for ${span(1000 * node.apiCache.ageSeconds)}` : ""),
  "Addresses": node.addresses.join(", "),
  "Labels": record?.labels?.join(", "),
  "Taints": record?.taints?.join(", "),
  "Joined": node.joined && localTime(node.joined),
  "Certificate": node.expires && `until ${localTime(node.expires)}`,
  "Approved key": node.reservedKey && grouped(node.reservedKey),
});

export function showDetail(fleet) {
  const node = fleet.nodes.get(view.node);
  fill(byId("detail-name"), node?.name ?? view.node);
  fill(byId("diagnosis"), node ? diagnosisOf(node, fleet.now) : element("p", "callout unknown", "The server knows no node of this name."));
  showWaiting(byId("detail-waiting"), fleet.waiting.filter((machine) => machine.node.key === view.node));
  byId("detail-parts").hidden = !node;
  byId("revoke").hidden = !node || node.isAgent || node.state === "revoked" || node.state === "waiting";
  if (!node) return;
  byId("revoke").onclick = () => revoke(node);
  byId("doctor").hidden = byId("history").hidden = Boolean(node.isAgent);

  const { record, error } = fetched.name === node.name ? fetched : {};
  fill(byId("timeline"), record ? timeline(record.history ?? [], fleet.now)
    : element("p", "faint", error ? `It cannot be read: ${error}` : "Reading…"));
  fill(byId("detail-traffic"), trafficOf(node, fleet));
  fill(byId("facts"), factsOf(node, record, fleet.now));
  showDoctor();
}
