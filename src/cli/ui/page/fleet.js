// What the server last said. It diagnoses the nodes; the page only counts and groups them.

import { HEALTHS } from "./parts.js";
import { Traffic } from "./traffic.js";

export const isProblem = ({ diagnosis }) => diagnosis.health === "down" || diagnosis.health === "unwell";

// The same for nodes that can be shown as one problem.
export const problemOf = ({ diagnosis }) => diagnosis.outage?.id ?? `${diagnosis.health}: ${diagnosis.summary}`;

const RANKS = Object.keys(HEALTHS);
export const rankOf = ({ diagnosis }) => RANKS.indexOf(diagnosis.health);

// Konnectivity's agents have no records, and one may have several connections.
function agentAsNode(agent) {
  const name = `agent/${agent.id}`;
  return { ...agent, name, key: `${name} ${agent.from}`, isAgent: true, addresses: [agent.identifiers], waiting: [] };
}

const undiagnosed = (node) => (node.connected
  ? { health: "ok", summary: node.draining ? "It is connected, and draining." : "It is connected.", since: node.since }
  : { health: "unknown", summary: node.reason });

// Each poll brings the nodes that have changed, and the next page of all. A lap is all the pages.
export class Fleet {
  now = NaN; // By the server's clock.
  nodes = new Map();
  waiting = [];
  servers = [];
  traffic = new Traffic();
  trafficError = "";
  pageSize = 0;
  #next = "";
  #version = "";
  #lap = 0;
  #needsLap = true;

  // `ask` gives the status for a query.
  async read(ask) {
    const hurries = this.#needsLap;
    let hasMissed = false;
    if (hurries) {
      this.#next = "";
      this.#lap++;
    }
    do {
      const isFirst = !this.#next;
      const status = await ask(new URLSearchParams({ continue: this.#next, since: this.#version }));
      // What was missed is in this lap, if that has only now begun and is read at once.
      if (status.resync && !(isFirst && (hurries || !status.continue))) hasMissed = true;
      this.#take(status);
    } while (hurries && this.#next);
    this.#needsLap = hasMissed;
    this.traffic.sum(this.nodes, this.now);
  }

  #take(status) {
    this.now = status.now;
    this.pageSize = status.items.length;
    this.#next = status.continue ?? "";
    this.#version = status.version ?? "";
    this.trafficError = status.trafficError ?? "";
    // A name that is still waited for comes again with every answer.
    for (const { node } of this.waiting) if (node.state === "waiting") this.nodes.delete(node.name);
    for (const name of status.gone ?? []) this.nodes.delete(name);

    for (const node of [...status.changed ?? [], ...status.items, ...status.konnectivityAgents.map(agentAsNode)]) {
      node.key ??= node.name;
      node.streams += node.keptStreams ?? 0;
      if (!Object.hasOwn(HEALTHS, node.diagnosis?.health)) node.diagnosis = undiagnosed(node);
      node.lap = this.#lap;
      node.readAt = status.now;
      this.traffic.note(node, status);
      this.nodes.set(node.key, node);
    }
    this.waiting = (status.changed ?? status.items)
      .flatMap((node) => node.waiting.map((machine) => ({ ...machine, node })))
      .sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
    if (this.#next) return;
    for (const node of this.nodes.values()) if (node.lap < this.#lap) this.nodes.delete(node.key);
    this.#lap++;
  }

  // Every word must occur somewhere.
  search(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (node) => (node.text ??= [
      node.name, node.state, node.diagnosis.health, node.diagnosis.cause, node.version, node.via, node.from, node.server,
      ...node.addresses, ...node.waiting.flatMap((machine) => [machine.from, machine.sha256]),
    ].join(" ").toLowerCase());
    return [...this.nodes.values()].filter((node) => words.every((word) => textOf(node).includes(word)));
  }
}
