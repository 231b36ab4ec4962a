// A node's connections and losses, as a strip and as a list.

import { element, shape } from "./dom.js";
import { icon, time } from "./parts.js";
import { span } from "./text.js";

// A connection fills the strip's height, and a loss is only a line.
function strip(history, now) {
  const start = Date.parse(history.at(-1).began);
  const x = (instant) => 100 * ((instant ? Date.parse(instant) : now) - start) / Math.max(1, now - start);
  return element("div", "",
    shape("svg", { class: "strip", "aria-hidden": true },
      shape("rect", { class: "down", y: "42%", width: "100%", height: "16%" }),
      history.map(({ began, ended }) =>
        shape("rect", { class: "ok", x: `${x(began)}%`, width: `${Math.max(0.3, x(ended) - x(began) - (ended ? 0.3 : 0))}%`, height: "100%" }))),
    element("p", "legend", time(history.at(-1).began), element("span", "", "now")));
}

function event(health, title, instant, until, ...lines) {
  return element("li", { class: health, "data-key": `${title} ${instant}` }, icon(health),
    element("p", "bar",
      element("span", "", element("b", "", title), ` for ${span(until - Date.parse(instant))}`),
      element("span", "faint", time(instant))),
    ...lines);
}

// `history` is the server's, with the newest connection first.
export function timeline(history, now) {
  if (history.length === 0) return element("p", "faint", "No server remembers a connection of this node's.");
  const events = history.flatMap((one, index) => [
    one.ended && event("down", "Lost", one.ended, index > 0 ? Date.parse(history[index - 1].began) : now,
      element("p", "", one.summary), one.detail && element("small", "", `The server saw: ${one.detail}`)),
    event("ok", "Connected", one.began, one.ended ? Date.parse(one.ended) : now,
      element("small", "", `From ${one.from} to the server ${one.server}`, one.version && `, with version ${one.version}`)),
  ]);
  return [strip(history, now), element("ol", "events", events)];
}
