// The table of nodes. Only the rows in view exist.

import { chart } from "./chart.js";
import { byId, count, element, rate, roundTrip, span } from "./text.js";

const ROW_HEIGHT = 34; // style.css has it too.
const SPARE_ROWS = 4;
const WEEK = 7 * 86400 * 1000;
const compareText = new Intl.Collator("en", { numeric: true }).compare;

const cell = (className, ...children) => element("div", className, ...children);

function pathCell(node) {
  const where = node.server ? `on ${node.server}` : node.from?.replace(/:\d+$/, "") ?? "";
  return node.via ? cell("", node.via, " ", element("span", "faint", where)) : cell("faint", "–");
}

function trafficCell(node, fleet) {
  if (!node.rates) return cell("faint", "–");
  return cell("flow", chart(node.rates, fleet.times), rate(node.rates.latest));
}

function expiryCell(node, fleet) {
  const left = Date.parse(node.expires) - fleet.now;
  if (Number.isNaN(left)) return cell("faint", "–");
  return left < 0 ? cell("bad", "ended") : cell(left < WEEK ? "warn" : "", span(left));
}

// `first` is the direction of the first click, which puts the worst or the busiest on top.
const COLUMNS = [
  { title: "Name", first: 1, value: (node) => node.name, draw: (node) => cell("", node.name) },
  {
    title: "State", first: 1, value: (node) => node.condition.rank,
    draw: ({ condition }) => cell(`mark ${condition.tone}`, condition.label),
  },
  { title: "Reached by", first: 1, value: (node) => node.via && `${node.via} ${node.server ?? ""}`, draw: pathCell },
  {
    title: "Round trip", first: -1, value: (node) => node.roundTripMicroseconds || undefined,
    draw: (node) => cell(node.roundTripMicroseconds ? "" : "faint", roundTrip(node.roundTripMicroseconds)),
  },
  {
    title: "Streams", first: -1, value: (node) => node.streams,
    draw: (node) => ((node.connected && !node.server) || node.detached ? cell("", count(node.streams)) : cell("faint", "–")),
  },
  { title: "Traffic", first: -1, value: (node) => node.rates?.latest, draw: trafficCell },
  { title: "Certificate", first: 1, value: (node) => Date.parse(node.expires), draw: expiryCell },
];

export class Table {
  selected; // A node's key.
  #nodes = [];
  #order = { column: COLUMNS[1], direction: 1 };
  #drawn = new Map(); // By place.
  #grid = byId("grid");
  #rows = byId("rows");
  #fleet;
  #onSelect;

  constructor(fleet, onSelect) {
    this.#fleet = fleet;
    this.#onSelect = onSelect;
    byId("columns").append(...COLUMNS.map((column) => this.#heading(column)));
    this.#markOrder();
    this.#grid.addEventListener("scroll", () => this.#draw());
    this.#grid.addEventListener("keydown", (event) => this.#onKey(event));
    // Not a click, which a poll between press and release would lose.
    this.#rows.addEventListener("mousedown", ({ target }) => {
      const row = target.closest(".row");
      if (row) this.select(this.#nodes[row.ariaRowIndex - 2].key);
    });
    new ResizeObserver(() => this.#draw()).observe(this.#grid);
  }

  show(nodes) {
    const { column, direction } = this.#order;
    const isUnknown = (value) => value === undefined || Number.isNaN(value);
    const compare = (a, b) => {
      if (isUnknown(a) || isUnknown(b)) return isUnknown(a) - isUnknown(b);
      return direction * (typeof a === "string" ? compareText(a, b) : a - b);
    };
    this.#nodes = nodes
      .map((node) => [column.value(node), node])
      .sort((a, b) => compare(a[0], b[0]) || compareText(a[1].key, b[1].key))
      .map(([, node]) => node);
    this.#grid.ariaRowCount = nodes.length + 1;
    this.#rows.style.height = `${nodes.length * ROW_HEIGHT}px`;
    this.#rows.replaceChildren();
    this.#drawn.clear();
    this.#draw();
  }

  select(key) {
    this.selected = key;
    this.#draw();
    this.#onSelect();
  }

  #heading(column) {
    const button = element("button", "", column.title);
    button.addEventListener("click", () => {
      const isSame = this.#order.column === column;
      this.#order = { column, direction: isSame ? -this.#order.direction : column.first };
      this.#markOrder();
      this.#grid.scrollTop = 0;
      this.show(this.#nodes);
    });
    return Object.assign(cell("", button), { role: "columnheader" });
  }

  #markOrder() {
    const { column, direction } = this.#order;
    COLUMNS.forEach((each, index) => {
      const word = direction > 0 ? "ascending" : "descending";
      byId("columns").children[index].ariaSort = each === column ? word : null;
    });
  }

  #rowAt(place) {
    const cells = COLUMNS.map((column) => column.draw(this.#nodes[place], this.#fleet));
    for (const each of cells) each.role = "gridcell";
    const row = element("div", "row", ...cells);
    row.style.top = `${place * ROW_HEIGHT}px`;
    return Object.assign(row, { id: `row-${place}`, role: "row", ariaRowIndex: place + 2 });
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#grid;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.#nodes.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [place, row] of this.#drawn) {
      if (place >= first && place < end) continue;
      row.remove();
      this.#drawn.delete(place);
    }
    this.#grid.removeAttribute("aria-activedescendant");
    for (let place = end - 1; place >= first; place--) {
      if (!this.#drawn.has(place)) {
        this.#drawn.set(place, this.#rows.insertBefore(this.#rowAt(place), this.#drawn.get(place + 1) ?? null));
      }
      const isSelected = this.#nodes[place].key === this.selected;
      this.#drawn.get(place).ariaSelected = isSelected;
      if (isSelected) this.#grid.setAttribute("aria-activedescendant", `row-${place}`);
    }
  }

  #onKey(event) {
    const grid = this.#grid;
    if (event.target !== grid || this.#nodes.length === 0) return;
    const page = Math.max(1, Math.floor(grid.clientHeight / ROW_HEIGHT) - 1);
    const step = {
      ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity, Enter: 0,
    }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const from = this.#nodes.findIndex((node) => node.key === this.selected);
    const place = Math.max(0, Math.min(this.#nodes.length - 1, from + step));
    const lowest = (place + 2) * ROW_HEIGHT - grid.clientHeight; // The headings take a row.
    grid.scrollTop = Math.min(place * ROW_HEIGHT, Math.max(lowest, grid.scrollTop));
    this.select(this.#nodes[place].key);
    if (event.key === "Enter") byId("detail").focus();
  }
}
