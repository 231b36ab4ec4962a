// Traffic over time.

import { element, shape } from "./dom.js";
import { rate, span } from "./text.js";
import { latestOf } from "./traffic.js";

// Pings alone must not look like a busy tunnel.
const LOWEST_TOP = 1024;

const peakOf = (points) => Math.max(0, ...points.map(([, value]) => value));
const lengthOf = (points) => points.at(-1)[0] - points[0][0];

// The stretches between the polls that could not tell. A rate holds since the poll before its own.
function stretchesOf(points) {
  const top = Math.max(LOWEST_TOP, peakOf(points));
  const x = (index) => (100 * (points[index][0] - points[0][0]) / (lengthOf(points) || 1)).toFixed(2);
  const stretches = [];
  let open;
  for (let index = 1; index < points.length; index++) {
    const value = points[index][1];
    if (value === null) {
      open = undefined;
      continue;
    }
    const y = (100 - 100 * value / top).toFixed(1);
    if (!open) stretches.push(open = [[x(index - 1), y]]);
    open.push([x(index), y]);
  }
  return stretches;
}

export function chart({ points }) {
  const paths = stretchesOf(points).flatMap((corners) => {
    const line = `M${corners.join("L")}`;
    return [shape("path", { class: "area", d: `${line}V100H${corners[0][0]}Z` }), shape("path", { d: line })];
  });
  return shape("svg", { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true }, paths);
}

// The legend says in words what the picture shows.
export function chartWithLegend(series, label) {
  const { points } = series;
  return element("div", "",
    element("p", "legend",
      element("span", "", `${label} `, element("b", "", rate(latestOf(series)))),
      element("span", "peak", `Peak ${rate(peakOf(points))} in ${span(1000 * lengthOf(points))}`)),
    chart(series));
}
