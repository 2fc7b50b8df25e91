// The latest run: its steps against time, and each machine's boots.

/** @import { Machine, Run, Step } from "./run.js" */

import { count, element, find, list, measured, prose, say } from "./dom.js";

/** @type {Record<string, string>} */
const TONES = {
  running: "active",
  done: "good",
  failed: "error",
  stopped: "error",
  blocked: "warning",
  interrupted: "warning",
  stalled: "warning",
};

const TITLES = {
  none: "Nothing has run here yet",
  running: "Running",
  unknown: "It was running when this page last heard",
  done: "Done",
  stopped: "Stopped; run the same command again to resume",
  interrupted: "Interrupted; run the same command again to resume",
};

/** @param {Run} run */
export function showRun(run) {
  const { state, rows, seconds } = run;
  const holding = run.count("done", "unchanged");
  const isLive = state === "running";
  say("#run-title", isLive ? `Running \`${run.holder?.command}\`` : TITLES[state]);
  say(
    "#run-clock",
    state === "none" ? "" : `${duration(seconds)}, from ${new Date(run.first).toLocaleString()}`,
  );
  say(
    "#run-summary",
    state === "none"
      ? `\`seedbed up\` has ${count(rows.length, "step")}, and shows here as it runs.`
      : tally(rows),
  );
  say("#run-badge", isLive ? `${holding}/${rows.length}` : state === "none" ? "" : state);
  find("#run-badge").className = `badge ${TONES[state] ?? ""}`;
  Object.assign(find("#run-progress"), { max: rows.length || 1, value: holding, hidden: !isLive });

  const asks = isLive ? [...run.asks.values()].map((ask) => ask.message) : [];
  list(find("#asks"), asks, (message) => notice("warning", "Your turn: ", message));
  list(
    find("#failures"),
    rows.filter((step) => step.state === "failed"),
    ({ id, detail, next }) => notice("error", `${id} failed: `, `${detail}\nNext: ${next}`),
  );

  // A large lab's running steps are far down the timeline.
  list(
    find("#now"),
    rows.filter((step) => step.state === "running"),
    ({ id, title, detail }) =>
      element("li", "", element("strong", "", id), " ", ...prose(detail || title)),
  );

  const states = new Map(rows.map((step) => [step.id, step.state]));
  const machines = [...run.machines.values()].map((machine) => ({
    ...machine,
    state: states.get(machine.step) ?? "running",
  }));
  find("#boots-panel").hidden = machines.length === 0;
  list(find("#boots"), machines, machineRow);

  const steps = measured(find("#steps"), { now: Math.max(seconds, 0.001) });
  list(steps, rows, stepRow);
  rows.forEach(({ start, end = seconds }, index) => {
    const clock = steps.children[index]?.querySelector(".clock");
    const text = start === undefined ? "" : duration(end - start);
    if (clock && clock.textContent !== text) clock.textContent = text;
  });
}

/** @param {Step[]} rows */
function tally(rows) {
  const states = [
    "done",
    "unchanged",
    "running",
    "interrupted",
    "unknown",
    "failed",
    "blocked",
    "pending",
  ];
  const counts = states.map((state) => [rows.filter((step) => step.state === state).length, state]);
  return counts
    .filter(([number]) => number)
    .map((pair) => pair.join(" "))
    .join(" · ");
}

/**
 * @param {string} tone
 * @param {string} lead
 * @param {string} text
 */
function notice(tone, lead, text) {
  return element("p", `notice ${tone}`, element("strong", "", lead), ...prose(text));
}

/** @param {Step} step */
function stepRow({ id, title, state, detail, start, end }) {
  const bar =
    start === undefined
      ? []
      : [measured(element("span"), end === undefined ? { start } : { start, end })];
  return element(
    "li",
    `${state} ${TONES[state] ?? ""}`,
    element("span", "badge", state),
    element(
      "div",
      "what",
      element("strong", "", id),
      " ",
      element("span", "quiet", ...prose(title)),
      ...(detail ? [element("p", "", ...prose(detail))] : []),
    ),
    element("div", "track", ...bar),
    element("span", "clock quiet"),
  );
}

/** @param {Machine & {state: string}} machine */
function machineRow({ name, boots, stall, state }) {
  const word = stall && state === "running" ? "stalled" : state;
  const lines = boots.map((boot, index) => {
    const stages = boot.map(({ stage, message, time }) =>
      Object.assign(element("li", "", stage, " ", element("small", "", duration(time))), {
        title: message,
      }),
    );
    return element(
      "div",
      "boot",
      element("span", "quiet", `boot ${index + 1}`),
      element("ol", "stages", ...stages),
    );
  });
  const latest = state === "done" ? "" : stall || boots.at(-1)?.at(-1)?.message;
  return element(
    "li",
    TONES[word],
    element("span", "badge", word),
    element("strong", "", name),
    element("div", "", ...lines, ...(latest ? [element("p", "", ...prose(latest))] : [])),
  );
}

/** @param {number} seconds */
function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 10) return `${seconds.toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}
