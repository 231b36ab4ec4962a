// Approving, rejecting and revoking, each after a question, and only in the state that was shown.

import { call } from "./api.js";
import { byId, grouped, setText } from "./text.js";

const dialog = byId("question");
const confirm = byId("confirm");

function ask({ verb, node: { name, etag }, text, fingerprint, done }) {
  setText(byId("question-title"), `${verb} ${name}?`);
  setText(byId("question-text"), text);
  setText(byId("question-key"), grouped(fingerprint ?? ""));
  setText(byId("question-error"), "");
  setText(confirm, verb);
  confirm.className = verb === "Approve" ? "primary" : "danger";
  confirm.onclick = async () => {
    confirm.disabled = true;
    try {
      await call(`nodes/${encodeURIComponent(name)}/${verb.toLowerCase()}`, { fingerprint, ifMatch: etag });
      dialog.close();
      setText(byId("notice"), done);
    } catch (failure) {
      setText(byId("question-error"), failure.message);
      setText(byId("notice"), dialog.open ? "" : `${verb} ${name}: ${failure.message}`);
    }
    confirm.disabled = false;
    dispatchEvent(new Event("acted"));
  };
  dialog.showModal();
}

byId("cancel").addEventListener("click", () => dialog.close());

export function approve(machine) {
  const node = machine.node;
  ask({
    verb: "Approve", node, fingerprint: machine.sha256, done: `Node ${node.name} is approved.`,
    text: `Anyone with a token can ask for any name. Go on only if the agent on your machine has logged this fingerprint. It asks from ${machine.from}.`,
  });
}

export function reject(machine) {
  const node = machine.node;
  ask({
    verb: "Reject", node, fingerprint: machine.sha256, done: `That machine may not be node ${node.name}.`,
    text: `Only the machine with this fingerprint is turned away, and the name stays as it is. It asks from ${machine.from}.`,
  });
}

export function revoke(node) {
  const effect = node.state === "waiting"
    ? "Every machine that asks for this name is turned away."
    : "Its keys and its password end, and its tunnel and streams are cut. New names that show its token wait for approval, until you rotate that token.";
  ask({
    verb: "Revoke", node, done: `Node ${node.name} is revoked.`,
    text: `${effect} The name stays barred until you run: postern node replace ${node.name}`,
  });
}
