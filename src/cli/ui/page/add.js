// Add a node: a token for one machine, the command to run there, and the machine once it arrives.

import { ask, notify, pollNow, whileBusy } from "./actions.js";
import { call } from "./api.js";
import { byId, element, fill, prose } from "./dom.js";
import { nextStep, nodeLink, state } from "./parts.js";
import { recall, remember } from "./storage.js";
import { localTime, span } from "./text.js";
import { showWaiting } from "./waiting.js";

// The token's `id` and `expires`, its `command`, when it was `made`, and then `usedBy` or `isGone`.
let invitation = recall("invitation");
let fleet; // As it was last shown.

function keep(next) {
  invitation = next;
  remember("invitation", next);
}

export async function readInvitation() {
  const asked = invitation;
  if (!asked?.command) return;
  let news;
  try {
    const { usedBy } = await call(`tokens/${asked.id}`);
    if (usedBy) news = { usedBy };
  } catch (failure) {
    // At first, another server may not have heard of it. Other failures wait for the next poll.
    if (failure.status === 404 && fleet?.now - asked.made > 5000) news = { isGone: true };
  }
  if (news && invitation === asked) keep({ ...asked, ...news, command: "" });
}

const callout = (health, title, ...lines) =>
  element("div", `callout ${health}`, element("p", "", element("b", "", state(health, title))), ...lines);

function arrival(hasExpired, isAsked) {
  const { usedBy, isGone } = invitation;
  const node = fleet.nodes.get(usedBy);
  if (node?.connected || node?.via === "direct") {
    const { health, summary, next } = node.diagnosis;
    return callout(health, "The machine has joined", element("p", "summary", nodeLink(node), ": ", prose(summary)), nextStep(next));
  }
  if (usedBy) {
    return callout("waiting", "The machine has used the token",
      element("p", "summary", node ? nodeLink(node) : usedBy, " is not connected."));
  }
  if (hasExpired || isGone) {
    return callout("unwell", hasExpired ? "The token has expired" : "The token was deleted", element("p", "", "The command no longer works."));
  }
  if (isAsked) return callout("waiting", "A machine waits for approval", element("p", "", "Compare its fingerprint with the one that yours has logged."));
  return callout("waiting", "Waiting for the machine", element("p", "", "It is shown here when it arrives."));
}

export function showAdd(shown = fleet) {
  fleet = shown;
  const left = Date.parse(invitation?.expires) - fleet.now;
  const isOpen = Boolean(invitation?.command) && left > 0;
  byId("add-form").hidden = Boolean(invitation);
  byId("invitation").hidden = !isOpen;
  byId("another").hidden = !invitation;
  fill(byId("command"), isOpen && invitation.command);
  fill(byId("terms"), isOpen && `One machine can join with it until ${localTime(invitation.expires)}, for ${span(left)} more. Keep it secret.`);
  // A token counts as used only once its machine is approved. The server gives whole seconds.
  const newcomers = fleet.waiting.filter((machine) => isOpen && Date.parse(machine.since) + 1000 > invitation.made);
  fill(byId("arrival"), invitation && arrival(left <= 0, newcomers.length > 0));
  showWaiting(byId("add-waiting"), newcomers);
}

byId("add-form").addEventListener("submit", (event) => {
  event.preventDefault();
  whileBusy(byId("invite"), async () => {
    fill(byId("add-error"));
    try {
      keep({ ...await call("tokens", { node: byId("add-name").value }), made: fleet.now });
    } catch (failure) {
      return fill(byId("add-error"), `No token was made: ${failure.message}`);
    }
    byId("add-name").value = "";
    showAdd();
    byId("copy").focus();
    notify(`The token ${invitation.id} is made.`);
    pollNow();
  });
});

byId("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(invitation.command);
    notify("The command is copied.");
  } catch {
    getSelection().selectAllChildren(byId("command"));
    notify("The browser did not let the page copy. The command is selected: copy it yourself.");
  }
});

function startAgain() {
  keep(null);
  showAdd();
}

byId("withdraw").addEventListener("click", () => {
  const { id } = invitation;
  ask({
    verb: "Delete", subject: `the token ${id}`, done: `The token ${id} is deleted.`,
    text: "The command stops working. A machine that has joined with it stays.",
    act: () => call(`tokens/${id}/delete`, {}).then(startAgain),
  });
});

byId("add-link").addEventListener("click", () => {
  if (invitation && !(invitation.command && Date.parse(invitation.expires) > (fleet?.now ?? 0))) keep(null);
});

byId("another").addEventListener("click", () => {
  if (!byId("invitation").hidden) notify(`The token ${invitation.id} still works until ${localTime(invitation.expires)}.`);
  startAgain();
  byId("add-name").focus();
});
