// The rates that the page has seen in the last minutes, from the tunnels' counters.

import { recall, remember } from "./storage.js";

const WINDOW = 5 * 60; // Seconds.
const MOST_REMEMBERED = 2000; // A tab may store only 5 MB.

// A series has `points`, each of a time in seconds and the bytes a second until then, or null.
function extend(series, time, rate) {
  series.points.push([Math.round(time / 100) / 10, rate === null ? null : Math.round(rate)]);
  while (series.points[0][0] < time / 1000 - WINDOW) series.points.shift();
}

export const latestOf = (series) => series?.points.at(-1)?.[1] ?? undefined;

// Postern's own tunnels count their bytes, whichever server holds them. For the others the kernel
// does, and the server may give one of its readings twice.
function readingOf(node, status) {
  const { streams, podNetwork, api, overhead } = node.traffic ?? {};
  if (node.traffic) return { from: node.from, time: status.now, bytes: streams + podNetwork + api + overhead };
  if (!("bytesSent" in node)) return undefined;
  return { from: node.from, time: status.trafficAt ?? status.now, bytes: node.bytesSent + node.bytesReceived };
}

export class Traffic {
  total = recall("traffic")?.total ?? { points: [] };
  #byNode = new Map(recall("traffic")?.byNode);

  of(node) {
    return this.#byNode.get(node.key);
  }

  note(node, status) {
    const reading = readingOf(node, status);
    if (!reading && !this.#byNode.has(node.key)) return;
    const series = this.of(node) ?? { points: [] };
    const last = series.reading;
    const isSameTunnel = reading && reading.from === last?.from && reading.bytes >= last.bytes;
    if (isSameTunnel && Math.abs(reading.time - last.time) < 500) return;
    const isKnown = isSameTunnel && reading.time > last.time;
    extend(series, status.now, isKnown ? 1000 * (reading.bytes - last.bytes) / (reading.time - last.time) : null);
    series.reading = reading;
    this.#byNode.set(node.key, series);
  }

  // After each poll.
  sum(nodes, now) {
    let total = null;
    for (const [key, series] of this.#byNode) {
      if (!nodes.has(key)) this.#byNode.delete(key);
      else if (latestOf(series) !== undefined) total += latestOf(series);
    }
    extend(this.total, now, total);
  }

  // The chosen node's, and the busiest.
  save(chosen) {
    const weight = ([key, series]) => (key === chosen ? Infinity : latestOf(series) ?? 0);
    const byNode = [...this.#byNode].sort((a, b) => weight(b) - weight(a)).slice(0, MOST_REMEMBERED);
    remember("traffic", { total: this.total, byNode });
  }
}
