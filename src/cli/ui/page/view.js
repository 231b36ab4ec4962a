// What the user is looking at. It is all in the address, so a reload and Back keep it.

const FIELDS = ["node", "add", "search", "health", "problem", "sort", "reverse", "page"];

// Each field is a string, and empty if it is not set.
export const view = {};

function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const field of FIELDS) view[field] = query.get(field) ?? "";
}
readAddress();

// Of the list as it is now, with these changes.
export function addressOf(changes) {
  const fields = Object.entries({ ...view, node: "", add: "", ...changes });
  return `?${new URLSearchParams(fields.filter(([, value]) => value))}`;
}

const rememberScroll = () => history.replaceState({ scrollY }, "");

function moved() {
  readAddress();
  dispatchEvent(new Event("moved"));
}

// A change within the list leaves no step for Back.
export function go(address) {
  const query = new URLSearchParams(address);
  if (["node", "add"].every((field) => (query.get(field) ?? "") === view[field])) {
    history.replaceState(null, "", address);
  } else {
    rememberScroll();
    history.pushState(null, "", address);
  }
  moved();
}

history.scrollRestoration = "manual"; // The browser would do it before the nodes are there.
addEventListener("beforeunload", rememberScroll);
addEventListener("popstate", moved);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?']");
  if (!link) return;
  event.preventDefault(); // Another tab would not have the secret.
  if (link.ariaDisabled !== "true") go(link.getAttribute("href"));
});
