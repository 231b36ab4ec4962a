// All but the table: the summary, one node's details, the waiting room and the servers.

import { approve, reject, revoke } from "./actions.js";
import { chartWithLegend } from "./chart.js";
import { isProblem } from "./fleet.js";
import { byId, count, element, grouped, roundTrip, setText, size, span } from "./text.js";

const MOST_WAITING_SHOWN = 25;

const localTime = (text) => text && new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// Leaves alone what has not changed, which the user may have selected or focused.
function fill(parent, children) {
  const old = [...parent.children];
  const kept = children.map((child) => old.find((each) => each.isEqualNode(child)) ?? child);
  for (const each of old) if (!kept.includes(each)) each.remove();
  kept.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

export function showSummary(fleet) {
  const nodes = [...fleet.nodes.values()];
  const lostServers = fleet.servers.filter((server) => server.state === "unreachable");
  const problems = nodes.filter(isProblem).length + lostServers.length;
  const total = (field) => count(nodes.reduce((sum, node) => sum + (node[field] ?? 0), 0));
  setText(byId("connected"), count(nodes.filter((node) => node.connected).length));
  setText(byId("total"), `of ${count(nodes.length)}`);
  setText(byId("problems"), count(problems));
  setText(byId("waiting-count"), count(fleet.waiting.length));
  setText(byId("streams"), total("streams"));
  setText(byId("outages"), `${total("resumedStreams")} resumed, ${total("lostStreams")} lost`);
  byId("problems").className = problems ? "bad" : "";
  byId("waiting-count").className = fleet.waiting.length ? "warn" : "";
  byId("traffic").replaceChildren(...(fleet.trafficError
    ? [element("p", "faint", `Traffic is not known: ${fleet.trafficError}`)]
    : chartWithLegend(fleet.rates, fleet.times)));
  document.title = problems ? `(${count(problems)}) Postern` : "Postern";
}

export function showDetail(node, fleet) {
  byId("detail").hidden = !node;
  if (!node) return;
  setText(byId("detail-name"), node.name);
  setText(byId("detail-advice"), node.condition.advice ?? "");
  byId("detail-advice").className = node.condition.tone;
  byId("revoke").hidden = node.isAgent || node.state === "revoked";
  byId("revoke").onclick = () => revoke(node);
  const facts = {
    "State": node.condition.label,
    "Reached by": node.protocol ?? node.via,
    "From": node.from,
    "Held by": node.server,
    "Since": localTime(node.since ?? node.detachedSince),
    "Round trip": node.roundTripMicroseconds && roundTrip(node.roundTripMicroseconds),
    "Carried": "bytesSent" in node && `${size(node.bytesReceived)} received, ${size(node.bytesSent)} sent`,
    "Of which": node.traffic && `streams ${size(node.traffic.streams)}, pod network ${size(node.traffic.podNetwork)}, API ${size(node.traffic.api)}`,
    "A month": node.traffic?.month && `${size(node.traffic.month)} at this rate`,
    "API cache": node.apiCache && `${node.apiCache.mode}, ${node.apiCache.state}` +
      (node.apiCache.ageSeconds ? ` for ${span(1000 * node.apiCache.ageSeconds)}` : ""),
    "Streams": (node.resumedStreams || node.lostStreams) && `${count(node.resumedStreams)} resumed, ${count(node.lostStreams)} lost`,
    "Addresses": node.addresses.join(", "),
    "Joined": localTime(node.joined),
    "Certificate": node.expires && `until ${localTime(node.expires)}`,
    "Approved key": node.reservedKey && grouped(node.reservedKey),
  };
  const list = byId("detail-facts");
  const known = Object.entries(facts).filter(([, value]) => value);
  while (list.children.length > 2 * known.length) list.lastChild.remove();
  known.flat().forEach((text, index) => {
    setText(list.children[index] ?? list.appendChild(element(index % 2 ? "dd" : "dt")), text);
  });
  byId("detail-traffic").replaceChildren(...(node.rates ? chartWithLegend(node.rates, fleet.times) : []));
}

function button(className, verb, name, action) {
  return Object.assign(element("button", className, `${verb}…`), { ariaLabel: `${verb} ${name}`, onclick: action });
}

function waitingItem(machine) {
  const { name, state, etag } = machine.node;
  const item = element("li", "",
    element("b", "", name),
    element("p", "faint", `From ${machine.from}, since ${localTime(machine.since)}`),
    element("p", "key", grouped(machine.sha256)));
  // So that an item which looks the same does not keep its buttons for an earlier state.
  item.dataset.etag = etag;
  const rejection = button("danger", "Reject", name, () => reject(machine));
  // Revoking a held name would cut off its holder, not this machine.
  if (state !== "waiting" && state !== "approved") {
    item.append(
      element("p", "warn", "Another machine holds this name. To replace it:"),
      element("code", "", `postern node replace ${name} --fingerprint ${machine.sha256.slice(0, 16)}`),
      element("div", "buttons", rejection));
    return item;
  }
  if (state === "approved") item.append(element("p", "warn", "Another key is approved for this name."));
  item.append(element("div", "buttons",
    button("primary", "Approve", name, () => approve(machine)),
    rejection,
    button("danger", "Revoke", name, () => revoke(machine.node))));
  return item;
}

export function showWaiting(machines, fleet) {
  const list = byId("waiting");
  const hadFocus = list.contains(document.activeElement);
  const shown = machines.slice(0, MOST_WAITING_SHOWN);
  fill(list, shown.map(waitingItem));
  if (hadFocus && !list.contains(document.activeElement)) byId("waiting-title").focus();
  const rest = fleet.waiting.length - shown.length;
  const note = rest > 0 ? `${count(rest)} not shown. Search by name, address or fingerprint.` : "";
  setText(byId("waiting-note"), fleet.waiting.length ? note : "No machine is waiting.");
}

export function showServers(fleet) {
  fill(byId("servers"), fleet.servers.map((server) => {
    const tone = server.state === "unreachable" ? "bad" : server.state === "draining" || server.reason ? "warn" : "good";
    const tunnels = `${count(server.tunnels)} ${server.tunnels === 1 ? "tunnel" : "tunnels"}`;
    return element("li", "",
      element("div", "bar",
        element("b", "", server.address),
        element("span", `mark ${tone}`, server.state === "self" ? "this server" : server.state)),
      element("p", "faint", [tunnels, server.reason].filter(Boolean).join("; ")));
  }));
}

// `answered` is when the server last did, if ever.
export function showTrouble(failure, answered) {
  const lead = { 0: "", 401: "This tab does not have the secret: ", 403: "The server refuses: " };
  const age = answered ? ` What is shown is from ${new Date(answered).toLocaleTimeString()}.` : "";
  const text = failure ? `${lead[failure.status] ?? "The server is unreachable: "}${failure.message}.${age}` : "";
  setText(byId("trouble"), text);
  byId("trouble").hidden = !failure;
  document.body.classList.toggle("stale", Boolean(failure));
  setText(byId("freshness"), failure ? `No answer${answered ? ` for ${span(Date.now() - answered)}` : ""}` : "Live");
  byId("freshness").className = `mark ${failure ? "bad" : "good"}`;
}
