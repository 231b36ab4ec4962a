// Numbers and times, for people.

export const count = new Intl.NumberFormat("en").format;
export const counted = (number, thing) => `${count(number)} ${thing}${number === 1 ? "" : "s"}`;
export const grouped = (fingerprint) => fingerprint.replace(/.{8}(?=.)/g, "$& ");
export const compareText = new Intl.Collator("en", { numeric: true }).compare;

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; bytes >= 1000 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit > 0 && bytes < 10 ? 1 : 0)} ${units[unit]}`;
}

export const rate = (bytes) => (Number.isFinite(bytes) ? `${size(bytes)}/s` : "–");
export const roundTrip = (micros) => `${(micros / 1000).toFixed(micros < 100 ? 2 : micros < 10000 ? 1 : 0)} ms`;

export function span(milliseconds) {
  const seconds = Math.max(0, milliseconds) / 1000;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86400) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86400))} days`;
}

export const ago = (time, now) => `${span(now - Date.parse(time))} ago`;

const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "medium" }).format;
const dateAndTime = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" }).format;

export function localTime(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? timeOfDay(date) : dateAndTime(date);
}
