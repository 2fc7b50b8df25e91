// How full each Harvester node is, what fills it, and what each machine has.

/** @import { Capacity, Usage } from "./types.js" */

import { element, find, measured, table } from "./dom.js";

/** Longhorn stops placing replicas at three quarters. */
const TIGHT = 75;

/** @param {Capacity} capacity */
export function showCapacity({ nodes, guests, machines }) {
  const nodeRows = nodes.map(({ name, cpu, memory, storage, dispensable }) => [
    `\`${name}\``,
    ...[cpu, memory, storage].map(gauge),
    element("span", `badge ${dispensable ? "good" : "warning"}`, dispensable ? "yes" : "no"),
  ]);
  const guestRows = guests.map(({ what, running, count, cpu, memory, disks }) => [
    running ? what : `${what}, halted`,
    `${count}`,
    `${cpu}`,
    memory,
    disks.join(", "),
  ]);
  const machineRows = machines.map(({ name, cpu, memory, disks }) => [
    `\`${name}\``,
    `${cpu}`,
    memory,
    disks.join(", "),
  ]);
  const note =
    "Requests after overcommit, against what each node leaves for VMs and volumes, in one placement that Harvester could choose.";
  find("[data-view=capacity]").replaceChildren(
    ...panel(
      "Harvester's nodes",
      ["Node", "CPU", "Memory", "Storage", "Room without it"],
      nodeRows,
      element("p", "quiet", note),
    ),
    ...panel("What runs on Harvester", ["Guest", "Count", "CPU", "Memory", "Disks"], guestRows),
    ...panel("Machines", ["Machine", "CPU", "Memory", "Disks"], machineRows),
  );
}

/**
 * @param {string} title
 * @param {string[]} head
 * @param {(Node | string)[][]} rows
 * @param {Node[]} after
 */
function panel(title, head, rows, ...after) {
  if (rows.length === 0) return [];
  return [element("div", "panel", element("h2", "", title), table(head, rows), ...after)];
}

/** @param {Usage} usage */
function gauge({ percent, text }) {
  const tone = percent > 100 ? "error" : percent > TIGHT ? "warning" : "good";
  return element(
    "div",
    "gauge",
    element("span", "", text),
    element("strong", "", `${percent}%`),
    measured(element("div", `level ${tone}`), { share: Math.min(percent / 100, 1) }),
  );
}
