// The first view, but for its table: the headline, what is wrong, and the servers.

import { chartWithLegend } from "./chart.js";
import { byId, element, fill, prose, shape } from "./dom.js";
import { isProblem, problemOf, rankOf } from "./fleet.js";
import { HEALTHS, nextStep, nodeLink, since, state } from "./parts.js";
import { compareText, count, counted } from "./text.js";
import { addressOf } from "./view.js";
import { showWaiting } from "./waiting.js";

const MOST_PROBLEMS = 12;
const MOST_MEMBERS = 8;
const MOST_WAITING = 5;
const FEWEST_ALIKE = 4; // Fewer nodes that only share a cause are listed one by one.

const isLost = (server) => server.state === "unreachable";

// A link that narrows the table, and takes the user there.
const tableLink = (changes, text) => element("a", {
  href: addressOf({ search: "", health: "", problem: "", page: "", ...changes }),
  onclick: () => {
    byId("nodes-title").focus();
    byId("nodes").scrollIntoView();
  },
}, text);

function headlineOf(byHealth, lostServers) {
  const number = (health) => byHealth.get(health)?.length ?? 0;
  const are = (amount, thing, how) => amount > 0 && `${counted(amount, thing)} ${amount === 1 ? "is" : "are"} ${how}`;
  const troubles = [
    are(number("down"), "node", "down"),
    number("down") && number("unwell") ? `${count(number("unwell"))} unwell` : are(number("unwell"), "node", "unwell"),
    are(lostServers, "server", "unreachable"),
  ].filter(Boolean);
  if (troubles.length > 0) return troubles.join(", ");
  return are(number("unknown"), "node", "not connected") || are(number("waiting"), "node", "waiting") ||
    (byHealth.size > 0 ? "Nothing is wrong" : "No node has joined yet");
}

function shares(byHealth, total) {
  let left = 0;
  const parts = Object.keys(HEALTHS).filter((health) => byHealth.has(health)).map((health) => {
    const width = 100 * byHealth.get(health).length / total;
    left += width;
    return shape("rect", { class: health, x: `${left - width}%`, width: `${width}%`, height: "100%" });
  });
  return shape("svg", { class: "strip", "aria-hidden": true }, parts);
}

function problemItem(key, health, when, ...lines) {
  return element("li", { class: "problem", "data-key": key }, state(health), element("div", "", ...lines), element("p", "when", when));
}

function nodesItem(nodes, now) {
  const [first] = nodes.sort((a, b) => compareText(a.name, b.name));
  const { health, summary, next } = first.diagnosis;
  const [began] = nodes.map((node) => node.diagnosis.since).filter(Boolean).sort();
  const when = began && since(began, now);
  const { outage } = nodes.reduce((a, b) => (b.readAt > a.readAt ? b : a)).diagnosis;
  if (nodes.length === 1 && !outage) {
    return problemItem(first.key, health, when, element("h3", "", nodeLink(first)), element("p", "", prose(summary)), nextStep(next));
  }
  const all = (field) => [...new Set(nodes.map((node) => node.diagnosis[field]))];
  return problemItem(problemOf(first), health, when,
    element("h3", "", outage?.summary ?? counted(nodes.length, "node")),
    element("p", "members", nodes.slice(0, MOST_MEMBERS).map(nodeLink),
      nodes.length > MOST_MEMBERS && tableLink({ problem: problemOf(first) }, `All ${count(nodes.length)}`)),
    all("summary").slice(0, 3).map((text, _, texts) =>
      element("p", "", element("b", "", texts.length === 1 ? "Each: " : "Some: "), prose(text))),
    nextStep(all("next").length === 1 ? next : "Open a node for its next step."));
}

const serverItem = (server) => problemItem(`server ${server.address}`, "down", "",
  element("h3", "", `The server ${server.address} is unreachable`), server.reason && element("p", "", server.reason));

function showProblems(fleet, nodes) {
  const isOutage = (group) => Boolean(group[0].diagnosis.outage);
  const began = (group) => Date.parse(group[0].diagnosis.since) || 0;
  const groups = [...Map.groupBy(nodes, problemOf).values()]
    .flatMap((group) => (isOutage(group) || group.length >= FEWEST_ALIKE ? [group] : group.map((node) => [node])))
    .sort((a, b) => isOutage(b) - isOutage(a) || rankOf(a[0]) - rankOf(b[0]) || b.length - a.length || began(b) - began(a));
  const rest = groups.slice(MOST_PROBLEMS).flat().length;
  fill(byId("problems"),
    fleet.servers.filter(isLost).map(serverItem),
    groups.slice(0, MOST_PROBLEMS).map((group) => nodesItem(group, fleet.now)),
    rest > 0 && element("li", "", tableLink({ sort: "", reverse: "" }, `The table has ${count(rest)} more`)));
  byId("attention").hidden = byId("problems").children.length === 0;
}

function showServers(servers) {
  fill(byId("servers"), servers.map((server) => {
    const health = isLost(server) ? "down" : server.state === "draining" || server.reason ? "unwell" : "ok";
    return element("li", { class: "bar", "data-key": server.address },
      element("p", "", element("b", "", server.address), " ",
        element("span", "faint", [counted(server.tunnels, "tunnel"), server.reason].filter(Boolean).join("; "))),
      state(health, server.state === "self" ? "this server" : server.state));
  }));
}

// `matches` are the nodes that the search finds.
export function showOverview(fleet, matches) {
  const nodes = [...fleet.nodes.values()];
  const byHealth = Map.groupBy(nodes, (node) => node.diagnosis.health);
  const total = (field) => nodes.reduce((sum, node) => sum + (node[field] ?? 0), 0);
  const [resumed, lost] = [total("resumedStreams"), total("lostStreams")];
  fill(byId("headline"), headlineOf(byHealth, fleet.servers.filter(isLost).length));
  fill(byId("totals"), element("span", { id: "connected" }, count(total("connected"))),
    ` of ${counted(nodes.length, "node")} connected · ${counted(total("streams"), "stream")}`,
    resumed + lost > 0 && ` (${count(resumed)} resumed, ${count(lost)} lost)`);
  fill(byId("shares"), shares(byHealth, nodes.length));
  fill(byId("traffic"), chartWithLegend(fleet.traffic.total, "Traffic"));
  showProblems(fleet, nodes.filter(isProblem));
  const found = new Set(fleet.waiting.length > MOST_WAITING ? matches.map((node) => node.key) : fleet.nodes.keys());
  showWaiting(byId("waiting"), fleet.waiting.filter(({ node }) => found.has(node.key)), MOST_WAITING);
  byId("room").hidden = byId("waiting").children.length === 0;
  showServers(fleet.servers);
}

export const countProblems = (fleet) => [...fleet.nodes.values()].filter(isProblem).length + fleet.servers.filter(isLost).length;
