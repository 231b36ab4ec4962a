// Polls the server, and shows the view that the address names.

import { notify } from "./actions.js";
import { readInvitation, showAdd } from "./add.js";
import { call } from "./api.js";
import { readDetail, showDetail } from "./detail.js";
import { byId, element, fill, heading, keepFocus, prose } from "./dom.js";
import { Fleet } from "./fleet.js";
import { countProblems, showOverview } from "./overview.js";
import { state } from "./parts.js";
import { linkTo, showTable } from "./table.js";
import { count, localTime, span } from "./text.js";
import { addressOf, go, view } from "./view.js";

const SHORTEST_PAUSE = 1000;
const PAUSE_PER_NODE = 2; // So that a page takes a steady share of the server's time.
const PATIENCE = 8000;

const fleet = new Fleet();
const search = byId("search");
let answered; // When the server last did.
let shown; // The `id` and `node` of the view on the screen.

function draw(id) {
  for (const each of document.querySelectorAll(".view")) each.hidden = each.id !== id;
  for (const link of document.querySelectorAll(".back")) link.setAttribute("href", addressOf({}));
  byId("add-link").setAttribute("href", addressOf({ add: "node" }));
  if (id === "add") return showAdd(fleet);
  if (id === "detail") return showDetail(fleet);
  if (search.value !== view.search) search.value = view.search;
  const matches = fleet.search(view.search);
  showOverview(fleet, matches);
  showTable(fleet, matches);
}

function show() {
  if (!answered) return;
  const [before, focused] = [shown, document.activeElement];
  shown = { id: view.add ? "add" : view.node ? "detail" : "overview", node: view.node };
  draw(shown.id);
  const problems = countProblems(fleet);
  document.title = `${problems ? `(${count(problems)}) ` : ""}${shown.id === "overview" ? "" : `${heading().textContent} · `}Postern`;

  if (before?.id !== shown.id || before.node !== shown.node) {
    scrollTo(0, history.state?.scrollY ?? 0);
    const origin = before && shown.id === "overview" && linkTo(before.node);
    if (before) (origin || heading()).focus({ preventScroll: !origin || Boolean(history.state) });
    notify("");
  } else {
    keepFocus(focused);
  }
}

function showTrouble(failure) {
  const lead = { 0: "", 401: "This tab does not have the secret: ", 403: "The server refuses: " };
  const age = answered ? ` What is shown is from ${localTime(answered)}.` : "";
  byId("trouble").hidden = !failure;
  fill(byId("trouble"), failure &&
    element("div", "callout down", element("p", "", prose(`${lead[failure.status] ?? "The server is unreachable: "}${failure.message}.${age}`))));
  document.body.classList.toggle("stale", Boolean(failure));
  fill(byId("freshness"), failure ? state("down", `No answer${answered ? ` for ${span(Date.now() - answered)}` : ""}`) : state("ok", "Live"));
}

async function poll() {
  const overdue = setTimeout(() => showTrouble(new Error("it has not answered yet")), PATIENCE);
  try {
    await fleet.read((query) => call(`status?${query}`));
    const [servers] = await Promise.all([call("servers"), readDetail(fleet), view.add && readInvitation()]);
    fleet.servers = servers.items;
    answered = Date.now();
    show();
    showTrouble();
  } catch (failure) {
    if (!("status" in failure)) reportError(failure);
    showTrouble(failure);
  }
  clearTimeout(overdue);
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input") || byId("question").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key !== "Escape" && event.key !== "/") return;
  event.preventDefault();
  go(addressOf({}));
  if (event.key !== "/") return;
  search.focus();
  search.select();
});
addEventListener("pagehide", () => fleet.traffic.save(view.node));
addEventListener("moved", async () => {
  show();
  if (!view.node) return;
  await readDetail(fleet);
  show();
});

let wake;
let isDue;
for (const name of ["acted", "hashchange"]) {
  addEventListener(name, () => {
    isDue = true;
    wake?.();
  });
}

for (;;) {
  isDue = false;
  await poll();
  if (isDue) continue;
  await new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, Math.max(SHORTEST_PAUSE, PAUSE_PER_NODE * fleet.pageSize));
  });
}
