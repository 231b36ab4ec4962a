// The table of nodes, a page at a time.

import { chart } from "./chart.js";
import { byId, element, fill } from "./dom.js";
import { problemOf, rankOf } from "./fleet.js";
import { HEALTHS, icon, nodeLink, state } from "./parts.js";
import { ago, compareText, count, rate, roundTrip, span } from "./text.js";
import { latestOf } from "./traffic.js";
import { addressOf, go, view } from "./view.js";

const ROWS_IN_PAGE = 50;

const note = (text) => text && element("small", "", text);
const lastSeenOf = (node) => (node.connected ? Infinity : Date.parse(node.lastSeen));

function expiryOf(node, fleet) {
  const left = Date.parse(node.expires) - fleet.now;
  return node.expires && (left < 0 ? "ended" : span(left));
}

function trafficOf(node, fleet) {
  const series = fleet.traffic.of(node);
  return node.connected && series && [chart(series), element("span", "", rate(latestOf(series)))];
}

// `first` is the direction of the first click, which puts the worst or the busiest on top. Narrow
// screens leave out the columns of the classes `wide` and `medium`.
const COLUMNS = {
  name: {
    title: "Name", first: 1, value: (node) => node.name,
    draw: (node) => [nodeLink(node), note(node.from?.replace(/:\d+$/, ""))],
  },
  state: {
    title: "State", first: 1, value: rankOf,
    draw: ({ diagnosis }) => [state(diagnosis.health), note(diagnosis.cause?.replaceAll("-", " "))],
  },
  seen: {
    title: "Last seen", first: 1, value: lastSeenOf,
    draw: (node, fleet) => (node.connected ? "now" : node.lastSeen && ago(node.lastSeen, fleet.now)),
  },
  path: {
    title: "Reached by", class: "medium", first: 1, value: (node) => node.via && `${node.via} ${node.server ?? ""}`,
    draw: (node) => node.via && [node.via, note(node.server && `on ${node.server}`)],
  },
  version: { title: "Version", class: "medium", first: 1, value: (node) => node.version, draw: (node) => node.version },
  trip: {
    title: "Round trip", class: "wide number", first: -1, value: (node) => node.roundTripMicroseconds || undefined,
    draw: (node) => node.roundTripMicroseconds > 0 && roundTrip(node.roundTripMicroseconds),
  },
  streams: {
    title: "Streams", class: "wide number", first: -1, value: (node) => node.streams,
    draw: (node) => (node.connected || node.detached) && count(node.streams),
  },
  traffic: {
    title: "Traffic", class: "medium number", first: -1, value: (node, fleet) => latestOf(fleet.traffic.of(node)), draw: trafficOf,
  },
  certificate: { title: "Certificate", class: "wide number", first: 1, value: (node) => Date.parse(node.expires), draw: expiryOf },
};

const sortedColumn = () => (Object.hasOwn(COLUMNS, view.sort) ? COLUMNS[view.sort] : COLUMNS.state);
const direction = () => sortedColumn().first * (view.reverse ? -1 : 1);

function sorted(nodes, fleet) {
  const [column, sign] = [sortedColumn(), direction()];
  const isUnknown = (value) => value === undefined || Number.isNaN(value);
  const compare = (a, b) => {
    if (isUnknown(a) || isUnknown(b)) return isUnknown(a) - isUnknown(b);
    return sign * (typeof a === "string" ? compareText(a, b) : a - b);
  };
  return nodes
    .map((node) => [column.value(node, fleet), node])
    .sort((a, b) => compare(a[0], b[0]) || compareText(a[1].key, b[1].key))
    .map(([, node]) => node);
}

function heading([sort, column]) {
  const isSorted = column === sortedColumn();
  const onclick = () => go(addressOf({ sort, reverse: isSorted && !view.reverse ? "yes" : "", page: "" }));
  const order = isSorted && (direction() > 0 ? "ascending" : "descending");
  return element("th", { scope: "col", class: column.class, "aria-sort": order }, element("button", { onclick }, column.title));
}

function row(node, fleet) {
  const [name, ...others] = Object.values(COLUMNS);
  const onclick = ({ target }) => {
    if (!target.closest("a") && getSelection().isCollapsed) go(addressOf({ node: node.key }));
  };
  return element("tr", { "data-key": node.key, "data-health": node.diagnosis.health, onclick },
    element("th", { scope: "row" }, name.draw(node)),
    others.map((column) => element("td", { class: column.class }, column.draw(node, fleet) || element("span", "faint", "–"))));
}

function showFilters(matches, shown) {
  const byHealth = Map.groupBy(matches, (node) => node.diagnosis.health);
  const filter = (changes, isCurrent, number, ...label) => element("a",
    { href: addressOf({ health: "", problem: "", page: "", ...changes }), "aria-current": isCurrent, "data-key": label.at(-1) },
    ...label, " ", element("span", "faint", count(number)));
  fill(byId("filters"),
    filter({}, !view.health && !view.problem, matches.length, "All"),
    Object.entries(HEALTHS).filter(([health]) => byHealth.has(health) || health === view.health).map(([health, { label }]) =>
      filter({ health }, health === view.health, byHealth.get(health)?.length ?? 0, icon(health), label)),
    view.problem && filter({ problem: view.problem }, true, shown, "One problem"));
}

// `matches` are the nodes that the search finds.
export function showTable(fleet, matches) {
  const nodes = sorted(matches.filter((node) =>
    (!view.health || node.diagnosis.health === view.health) && (!view.problem || problemOf(node) === view.problem)), fleet);
  const pages = Math.ceil(nodes.length / ROWS_IN_PAGE);
  const page = Math.max(1, Math.min(pages, Number.parseInt(view.page) || 1));
  const first = (page - 1) * ROWS_IN_PAGE;
  const shown = nodes.slice(first, first + ROWS_IN_PAGE);
  const turn = (to, label) => element("a",
    { class: "button", href: addressOf({ page: String(to) }), "aria-disabled": to < 1 || to > pages }, label);

  showFilters(matches, nodes.length);
  fill(byId("columns"), Object.entries(COLUMNS).map(heading));
  fill(byId("rows"), shown.map((node) => row(node, fleet)));
  fill(byId("pages"), pages > 1 && [turn(page - 1, "Previous"), turn(page + 1, "Next")]);
  fill(byId("shown"), pages > 1
    ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(nodes.length)}`
    : `${count(nodes.length)} of ${count(fleet.nodes.size)}`);
  fill(byId("empty"), fleet.nodes.size > 0 ? "No node matches." : element("a", { href: "?add=node" }, "Add the first node"));
  byId("empty").hidden = nodes.length > 0;
}

const links = () => [...byId("rows").querySelectorAll("a")];
export const linkTo = (key) => links().find((link) => link.dataset.key === key);

byId("rows").addEventListener("keydown", (event) => {
  const all = links();
  const place = all.indexOf(event.target);
  const to = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: all.length - 1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  (all[to] ?? (to < 0 ? byId("search") : event.target)).focus();
});

byId("search").addEventListener("input", ({ target }) => go(addressOf({ search: target.value, page: "" })));
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  links()[0]?.focus();
});
