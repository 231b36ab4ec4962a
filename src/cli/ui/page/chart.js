// Traffic over time.

import { element, rate, span } from "./text.js";

// Pings alone must not look like a busy tunnel.
const LOWEST_TOP = 1024;

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const peakOf = (rates) => Math.max(0, ...rates.received.filter(Boolean), ...rates.sent.filter(Boolean));

// The stretches between the polls that could not tell. A rate holds since the poll before its own.
function stretchesOf(values, times, top) {
  const x = (index) => (100 * (times[index] - times[0]) / (times.at(-1) - times[0] || 1)).toFixed(2);
  const stretches = [];
  let open;
  for (let index = 1; index < times.length; index++) {
    const value = values[values.length - times.length + index];
    if (Number.isNaN(value)) {
      open = undefined;
      continue;
    }
    const y = (100 - 100 * value / top).toFixed(1);
    if (!open) stretches.push(open = [[x(index - 1), y]]);
    open.push([x(index), y]);
  }
  return stretches;
}

export function chart(rates, times) {
  const picture = shape("svg", {
    class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true,
  });
  const top = Math.max(LOWEST_TOP, peakOf(rates));
  for (const way of ["sent", "received"]) {
    for (const points of stretchesOf(rates[way], times, top)) {
      const line = `M${points.join("L")}`;
      picture.append(
        shape("path", { class: `${way} area`, d: `${line}V100H${points[0][0]}Z` }),
        shape("path", { class: way, d: line }),
      );
    }
  }
  return picture;
}

export function chartWithLegend(rates, times) {
  return [
    element("p", "legend",
      element("span", "received", `Received ${rate(rates.received.at(-1))}`),
      element("span", "sent", `Sent ${rate(rates.sent.at(-1))}`)),
    chart(rates, times),
    element("p", "legend faint",
      element("span", "", `Last ${span(times.at(-1) - times[0])}`),
      element("span", "", `Peak ${rate(peakOf(rates))}`)),
  ];
}
