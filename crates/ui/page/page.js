// Listens to Seedbed, and hands each message to the views.

/** @import { LabMessage, RunMessage } from "./types.js" */

import { showAddresses } from "./addresses.js";
import { showCapacity } from "./capacity.js";
import { find, say } from "./dom.js";
import { showFindings } from "./findings.js";
import { startFrame, suggestView } from "./frame.js";
import { Run } from "./run.js";
import { showRun } from "./timeline.js";
import { showTopology } from "./topology.js";

const run = new Run();
/** The design on show, as JSON. `up` rewrites the lock often, and seldom changes the design. */
let shown = "";
let hasHeardOfRun = false;

startFrame();
const stream = new EventSource("stream");
stream.addEventListener("lab", ({ data }) => takeLab(JSON.parse(data)));
stream.addEventListener("run", ({ data }) => takeRun(JSON.parse(data)));
stream.addEventListener("open", () => say("#connection", ""));
stream.addEventListener("error", () => {
  say("#connection", "Seedbed has stopped serving this page. This is the last that it said.");
  run.isHeard = false;
  showRun(run);
});
setInterval(() => run.state === "running" && showRun(run), 500);

/** @param {LabMessage} message */
function takeLab({ label, design, findings, problem }) {
  say("#label", label ?? "");
  showFindings(findings, problem);
  const hasErrors = findings.some((finding) => finding.severity === "error");
  const trouble = problem ?? (hasErrors ? "The lab has errors; see Findings." : "");
  const stale = !design && shown ? " The other views show the last lab that could be read." : "";
  say("#problem", trouble.replace(/([^.])$/, "$1.") + stale);
  if (!design && !shown) suggestView("findings");
  if (!design || JSON.stringify(design) === shown) return;
  shown = JSON.stringify(design);
  find("#name").textContent = design.name;
  document.title = `${design.name} · Seedbed`;
  showTopology(design);
  showAddresses(design);
  showCapacity(design.capacity);
  run.planned = design.steps;
  showRun(run);
}

/** @param {RunMessage} message */
function takeRun(message) {
  run.take(message);
  if (!hasHeardOfRun && run.isUnderWay) suggestView("run");
  hasHeardOfRun = true;
  showRun(run);
}
