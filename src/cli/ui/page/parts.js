// Small pieces that several views have.

import { element, prose, shape } from "./dom.js";
import { localTime, span } from "./text.js";
import { addressOf } from "./view.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13";

// A diagnosis's `health`, from the worst. Each is also a class of the style sheet.
export const HEALTHS = {
  down: { label: "Down", path: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM6 6l4 4M10 6l-4 4" },
  unwell: { label: "Unwell", path: "M8 1.8l6.7 12H1.3zM8 6.5v3M8 11.7v.1" },
  waiting: { label: "Waiting", path: `${RING}M8 4.7V8l2.2 1.5` },
  unknown: { label: "Unknown", path: RING },
  ok: { label: "OK", path: `${RING}M5.3 8.2l1.9 1.9 3.5-3.9` },
  retired: { label: "Retired", path: `${RING}M5.5 8h5` },
};

export const icon = (health) =>
  shape("svg", { class: `icon ${health}`, viewBox: "0 0 16 16", "aria-hidden": true }, shape("path", { d: HEALTHS[health].path }));

export const state = (health, label = HEALTHS[health].label) => element("span", `state ${health}`, icon(health), label);

export const time = (instant) => element("time", { datetime: instant }, localTime(instant));

export const since = (instant, now) => ["since ", time(instant), ` (${span(now - Date.parse(instant))})`];

export const nextStep = (text) => text && element("p", "next", element("b", "", "Next: "), prose(text));

export const nodeLink = (node) => element("a", { href: addressOf({ node: node.key }), "data-key": node.key }, node.name);

// Those with no value are left out.
export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return known.length > 0 && element("dl", "", known.flatMap(([name, value]) =>
    [element("dt", { "data-key": name }, name), element("dd", { "data-key": name }, value)]));
}
