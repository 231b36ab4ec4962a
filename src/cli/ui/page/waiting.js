// Machines that wait for approval.

import { approve, reject, revoke } from "./actions.js";
import { element, fill } from "./dom.js";
import { icon, time } from "./parts.js";
import { count, grouped } from "./text.js";

const button = (className, verb, name, onclick) =>
  element("button", { class: className, "aria-label": `${verb} ${name}`, "data-key": verb, onclick }, `${verb}…`);

function machineItem(machine) {
  const { name, state } = machine.node;
  // Revoking a held name would cut off its holder, not this machine.
  const isFree = state === "waiting" || state === "approved";
  return element("li", { class: "machine", "data-key": `${name} ${machine.sha256}` },
    element("div", "",
      element("p", "", icon("waiting"), element("b", "", name), " ",
        element("span", "faint", `asks from ${machine.from}, since `, time(machine.since))),
      element("p", "key", grouped(machine.sha256)),
      state === "approved" && element("p", "unwell", "Another key is approved for this name."),
      !isFree && element("p", "unwell", "Another machine holds this name. To replace it: ",
        element("code", "", `postern node replace ${name} --fingerprint ${machine.sha256.slice(0, 16)}`))),
    element("div", "buttons",
      isFree && button("primary", "Approve", name, () => approve(machine)),
      button("danger", "Reject", name, () => reject(machine)),
      isFree && button("danger", "Revoke", name, () => revoke(machine.node))));
}

export function showWaiting(list, machines, most = 25) {
  const rest = machines.length - most;
  fill(list, machines.slice(0, most).map(machineItem),
    rest > 0 && element("li", "faint", `${count(rest)} more wait. Search by name, address or fingerprint.`));
}
