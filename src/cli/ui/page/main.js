// Polls the server, and joins the parts of the page.

import { call } from "./api.js";
import { Fleet } from "./fleet.js";
import { showDetail, showServers, showSummary, showTrouble, showWaiting } from "./panels.js";
import { Table } from "./table.js";
import { byId, count, setText } from "./text.js";

const SHORTEST_PAUSE = 2000;
const PATIENCE = 8000;

const fleet = new Fleet();
const table = new Table(fleet, () => {
  showDetail(fleet.nodes.get(table.selected), fleet);
  document.querySelector("aside").scrollTop = 0;
});
const search = byId("search");
let answered;

function showMatches() {
  const { nodes, waiting } = fleet.search(search.value);
  const total = fleet.nodes.size;
  table.show(nodes);
  showWaiting(waiting, fleet);
  setText(byId("shown"), nodes.length === total ? count(total) : `${count(nodes.length)} of ${count(total)}`);
  setText(byId("empty"), total ? "No node matches." : "No node has joined yet.");
  byId("empty").hidden = nodes.length > 0;
}

async function poll() {
  const overdue = setTimeout(() => showTrouble(new Error("it has not answered yet"), answered), PATIENCE);
  try {
    await fleet.read((query) => call(`status?${query}`));
    fleet.update(await call("servers"));
    answered = Date.now();
    showTrouble();
    showSummary(fleet);
    showMatches();
    showDetail(fleet.nodes.get(table.selected), fleet);
    showServers(fleet);
  } catch (failure) {
    showTrouble(failure, answered);
  }
  clearTimeout(overdue);
}

function closeDetail() {
  table.select(undefined);
  byId("grid").focus();
}

search.addEventListener("input", () => {
  byId("grid").scrollTop = 0;
  if (answered) showMatches();
});
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  byId("grid").focus();
});
byId("close").addEventListener("click", closeDetail);
addEventListener("keydown", (event) => {
  if (event.target === search || byId("question").open || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") closeDetail();
  if (event.key !== "/") return;
  event.preventDefault();
  search.focus();
  search.select();
});

let wake;
let isDue;
for (const name of ["acted", "hashchange"]) {
  addEventListener(name, () => {
    isDue = true;
    wake?.();
  });
}

// A longer page is asked for less often, so that it takes a steady share of the server's time.
for (;;) {
  isDue = false;
  await poll();
  if (isDue) continue;
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, Math.max(SHORTEST_PAUSE, fleet.pageSize));
  });
}
