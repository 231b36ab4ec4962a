// Everything that the page shows passes through here, as text and never as markup.

export const byId = (id) => document.getElementById(id);

// Control characters, and those that reorder or hide text, could make one name look like another.
const plain = (text) => String(text).replace(/[\p{Cc}\p{Cf}]/gu, "\uFFFD");

export function setText(target, text) {
  const wanted = plain(text);
  if (target.textContent !== wanted) target.textContent = wanted;
}

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (child instanceof Node ? child : plain(child))));
  return made;
}

export const count = new Intl.NumberFormat("en").format;
export const grouped = (fingerprint) => fingerprint.replace(/.{8}(?=.)/g, "$& ");

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; bytes >= 1000 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit > 0 && bytes < 10 ? 1 : 0)} ${units[unit]}`;
}

export const rate = (bytes) => (Number.isNaN(bytes) ? "–" : `${size(bytes)}/s`);

export function roundTrip(micros) {
  return micros ? `${(micros / 1000).toFixed(micros < 10000 ? 1 : 0)} ms` : "–";
}

export function span(milliseconds) {
  const seconds = Math.abs(milliseconds) / 1000;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} days`;
}
