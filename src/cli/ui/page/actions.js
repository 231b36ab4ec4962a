// Each change comes after a question that says what it will do, and before a notice of what it did.

import { call } from "./api.js";
import { byId, fill, keepFocus } from "./dom.js";
import { grouped } from "./text.js";

const dialog = byId("question");
const confirm = byId("confirm");

export function notify(text) {
  fill(byId("notice"), text);
  byId("dismiss").hidden = !text;
}

export const pollNow = () => dispatchEvent(new Event("acted"));

// Not `disabled`, which would take the focus from the button.
export async function whileBusy(button, work) {
  if (button.ariaDisabled) return;
  button.ariaDisabled = true;
  try {
    await work();
  } finally {
    button.ariaDisabled = null;
  }
}

export function ask({ verb, subject, text, fingerprint, act, done }) {
  fill(byId("question-title"), `${verb} ${subject}?`);
  fill(byId("question-text"), text);
  fill(byId("question-key"), grouped(fingerprint ?? ""));
  fill(byId("question-error"));
  fill(confirm, verb);
  confirm.className = verb === "Approve" ? "primary" : "danger";
  confirm.onclick = () => whileBusy(confirm, async () => {
    try {
      await act();
      dialog.close();
      notify(done);
    } catch (failure) {
      fill(byId("question-error"), `That failed: ${failure.message}`);
      notify(dialog.open ? "" : `${verb} ${subject} failed: ${failure.message}`);
    }
    pollNow();
  });
  dialog.showModal();
}

byId("cancel").addEventListener("click", () => dialog.close());
byId("dismiss").addEventListener("click", () => {
  notify("");
  keepFocus(byId("dismiss"));
});
dialog.addEventListener("close", () => keepFocus(document.activeElement === document.body ? dialog : document.activeElement));

// It acts only on the state that was shown.
function askOfNode({ name, etag }, question) {
  const { verb, fingerprint } = question;
  const act = () => call(`nodes/${encodeURIComponent(name)}/${verb.toLowerCase()}`, { fingerprint, ifMatch: etag });
  ask({ ...question, subject: name, act });
}

export function approve({ node, sha256, from }) {
  askOfNode(node, {
    verb: "Approve", fingerprint: sha256, done: `Node ${node.name} is approved. Its machine joins when it next asks.`,
    text: `The machine that asks from ${from} will join as this node. Anyone with a token can ask for any name, so go on only if the agent on your machine has logged this fingerprint.`,
  });
}

export function reject({ node, sha256, from }) {
  askOfNode(node, {
    verb: "Reject", fingerprint: sha256, done: `That machine is rejected, and may not be node ${node.name}.`,
    text: `Only the machine with this fingerprint is turned away, and the name stays as it is. It asks from ${from}.`,
  });
}

export function revoke(node) {
  const effect = node.state === "waiting"
    ? "Every machine that asks for this name is turned away."
    : "Its keys and its password end, and its tunnel and streams are cut. New names that show its token wait for approval, until you rotate that token.";
  askOfNode(node, {
    verb: "Revoke", done: `Node ${node.name} is revoked, and its name is barred.`,
    text: `${effect} The name stays barred until you run: postern node replace ${node.name}`,
  });
}
