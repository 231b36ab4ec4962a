// `postern doctor NODE`, at the press of a button.

import { whileBusy } from "./actions.js";
import { call } from "./api.js";
import { byId, element, fill, prose } from "./dom.js";
import { nextStep, state, time } from "./parts.js";
import { recall, remember } from "./storage.js";
import { view } from "./view.js";

const PATIENCE = 130000; // `postern ui` gives up after two minutes.
const STATUSES = { ok: ["ok", "OK"], warning: ["unwell", "Warning"], failed: ["down", "Failed"], skipped: ["retired", "Skipped"] };

// The latest run: its `name`, and then its `time` with a `report` or an `error`.
let run = recall("doctor");

function verdictOf({ name, time: ended, report, error }) {
  if (!ended) return `Doctor is examining ${name}…`;
  if (error) return `Doctor could not run: ${error}`;
  const failed = report.steps.find((step) => step.status === "failed");
  const doubts = report.steps.some((step) => step.status === "warning");
  const found = failed ? `the path broken at the step “${failed.name}”` : `no broken step${doubts ? ", but has a warning" : ""}`;
  return ["At ", time(ended), `, doctor found ${found}.`];
}

export function showDoctor() {
  const own = run?.name === view.node ? run : undefined;
  const steps = own?.report?.steps ?? [];
  const failed = steps.findIndex((step) => step.status === "failed");
  fill(byId("verdict"), own ? verdictOf(own)
    : element("span", "faint", "Doctor tries each step of the path to this node, with a test connection. It changes nothing."));
  fill(byId("steps"), steps.slice(0, failed < 0 ? undefined : failed + 1).map((step) => element("li", "",
    state(...STATUSES[step.status]), element("b", "", step.name),
    element("div", "", element("p", "", prose(step.detail)), nextStep(step.remedy)))));
}

byId("examine").addEventListener("click", () => whileBusy(byId("examine"), async () => {
  run = { name: view.node };
  showDoctor();
  try {
    run.report = await call(`nodes/${encodeURIComponent(run.name)}/doctor`, {}, PATIENCE);
  } catch (failure) {
    run.error = failure.message;
  }
  run.time = new Date().toISOString();
  remember("doctor", run);
  showDoctor();
}));
