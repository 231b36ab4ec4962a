// What the server last said, and the traffic that the page has seen since it was opened.

const SAMPLES = 120;

// Bytes a second, for the latest polls. NaN is a poll that could not tell.
class Rates {
  received = new Float32Array(SAMPLES).fill(NaN);
  sent = new Float32Array(SAMPLES).fill(NaN);

  push(received, sent) {
    this.received.copyWithin(0, 1)[SAMPLES - 1] = received;
    this.sent.copyWithin(0, 1)[SAMPLES - 1] = sent;
  }

  get latest() {
    return this.received.at(-1) + this.sent.at(-1);
  }
}

// The lower the rank, the sooner it is listed. `tone` is a class of the style sheet.
function conditionOf(node, now) {
  const is = (rank, label, tone, advice = "") => ({ rank, label, tone, advice });
  if (node.state === "revoked") return is(8, "Revoked", "quiet", `To free the name: postern node replace ${node.name}`);
  if (node.needsApproval) return is(7, "Open", "quiet", "The next machine that asks must be approved.");
  if (node.state === "open") return is(7, "Open", "quiet", "The next machine that asks may take the name.");
  if (node.state === "approved") return is(4, "Approved", "quiet", "Its machine has not come back yet.");
  if (!node.connected && node.detached) return is(0.5, "Detached", "warn", `Its streams are kept; ${node.reason}`);
  if (!node.connected && node.via !== "direct") return is(0, "Disconnected", "bad", node.reason);
  if (Date.parse(node.expires) < now) return is(1, "Expired", "bad", "A certificate of its has ended.");
  if (node.state === "quarantined") return is(2, "Quarantined", "warn", `To check it: postern node approve ${node.name}`);
  if (node.draining) return is(3, "Draining", "warn");
  return node.connected ? is(5, "Connected", "good") : is(6, "Direct", "quiet", node.reason);
}

export const isProblem = (node) => node.condition.rank <= 2;

// Konnectivity's agents have no records, and one may have several connections.
function agentAsNode(agent) {
  const name = `agent/${agent.id}`;
  return { ...agent, name, key: `${name} ${agent.from}`, isAgent: true, addresses: [agent.identifiers] };
}

// Bytes a second between two readings of the counters. The server may give one reading twice.
function speedOf(reading, before) {
  if (before && reading.at === before.at) return before.speed;
  const speed = (field) => {
    const bytes = reading[field] - before?.[field];
    return bytes >= 0 ? 1000 * bytes / (reading.at - before.at) : NaN;
  };
  return [speed("bytesReceived"), speed("bytesSent")];
}

// Each poll brings the nodes that have changed, and the next page of all. A lap is all the pages.
export class Fleet {
  now = NaN; // By the server's clock.
  times = [];
  nodes = new Map();
  waiting = [];
  servers = [];
  rates = new Rates();
  trafficError = "";
  pageSize = 0;
  #traffic;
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
  }

  #take(status) {
    this.now = status.now;
    this.pageSize = status.items.length;
    this.#next = status.continue ?? "";
    this.#version = status.version ?? "";
    this.trafficError = status.trafficError ?? "";
    this.#traffic = status.traffic && { ...status.traffic, speed: speedOf(status.traffic, this.#traffic) };
    this.waiting = (status.changed ?? status.items)
      .flatMap((node) => node.waiting.map((machine) => ({ ...machine, node })))
      .sort((a, b) => Date.parse(a.since) - Date.parse(b.since));

    for (const name of status.gone ?? []) this.nodes.delete(name);
    for (const node of [...status.changed ?? [], ...status.items, ...status.konnectivityAgents.map(agentAsNode)]) {
      node.key ??= node.name;
      node.streams += node.keptStreams ?? 0;
      node.condition = conditionOf(node, this.now);
      node.lap = this.#lap;
      node.at = status.traffic?.at ?? status.now;
      const before = this.nodes.get(node.key);
      node.speed = speedOf(node, before?.from === node.from && before?.since === node.since ? before : undefined);
      node.rates = before?.rates ?? ("bytesSent" in node ? new Rates() : undefined);
      if (node.state === "waiting") this.nodes.delete(node.key);
      else this.nodes.set(node.key, node);
    }
    if (this.#next) return;
    for (const node of this.nodes.values()) if (node.lap < this.#lap) this.nodes.delete(node.key);
    this.#lap++;
  }

  // After each poll.
  update(servers) {
    const sum = this.times.length && !this.trafficError ? [0, 0] : [NaN, NaN];
    this.times = [...this.times.slice(1 - SAMPLES), this.now];
    this.servers = servers.items;
    for (const node of this.nodes.values()) {
      node.rates?.push(...node.speed);
      node.speed.forEach((speed, way) => { sum[way] += speed || 0; });
    }
    this.rates.push(...this.#traffic?.speed ?? sum);
  }

  // Every word must occur somewhere.
  search(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const has = (text) => words.every((word) => text.includes(word));
    const textOf = (node) => (node.text ??= [
      node.name, node.condition.label, node.via, node.from, node.server, ...node.addresses,
    ].join(" ").toLowerCase());
    return {
      nodes: [...this.nodes.values()].filter((node) => words.length === 0 || has(textOf(node))),
      waiting: this.waiting.filter((one) => has(`waiting ${one.node.name} ${one.from} ${one.sha256}`)),
    };
  }
}
