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

export class Fleet {
  now = NaN; // By the server's clock.
  times = [];
  nodes = new Map();
  waiting = [];
  servers = [];
  rates = new Rates();
  trafficError = "";

  update(status, servers) {
    const seconds = (status.now - this.now) / 1000;
    const earlier = this.nodes;
    this.now = status.now;
    this.times = [...this.times.slice(1 - SAMPLES), status.now];
    this.servers = servers.items;
    this.trafficError = status.trafficError ?? "";
    this.waiting = status.items
      .flatMap((node) => node.waiting.map((machine) => ({ ...machine, node })))
      .sort((a, b) => Date.parse(a.since) - Date.parse(b.since));

    this.nodes = new Map();
    const listed = status.items.filter((node) => node.state !== "waiting");
    let received = seconds > 0 && !this.trafficError ? 0 : NaN;
    let sent = received;
    for (const node of [...listed, ...status.konnectivityAgents.map(agentAsNode)]) {
      node.key ??= node.name;
      node.streams += node.keptStreams ?? 0;
      node.condition = conditionOf(node, this.now);
      const before = earlier.get(node.key);
      const isSame = seconds > 0 && before && before.from === node.from && before.since === node.since;
      const speed = (field) => (isSame ? (node[field] - before[field]) / seconds : NaN);
      node.rates = before?.rates ?? ("bytesSent" in node ? new Rates() : undefined);
      node.rates?.push(speed("bytesReceived"), speed("bytesSent"));
      received += speed("bytesReceived") || 0;
      sent += speed("bytesSent") || 0;
      this.nodes.set(node.key, node);
    }
    this.rates.push(received, sent);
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
