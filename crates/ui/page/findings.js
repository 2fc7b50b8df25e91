// What `seedbed check` finds, beside the lines that it is about.

/** @import { Finding, SourceLine } from "./types.js" */

import { count, element, find, list, prose } from "./dom.js";

/**
 * @param {Finding[]} findings
 * @param {string | null} problem
 */
export function showFindings(findings, problem) {
  const errors = findings.filter((finding) => finding.severity === "error").length;
  const badge = find("#findings-badge");
  badge.className = `badge ${errors ? "error" : "warning"}`;
  badge.textContent = findings.length
    ? count(errors || findings.length, errors ? "error" : "warning")
    : "";
  const view = find("[data-view=findings]");
  const nothing = problem ? "The lab could not be checked." : "No errors and no warnings.";
  if (findings.length) list(view, findings, card);
  else list(view, [nothing], (text) => element("p", "panel", text));
}

/** @param {Finding} finding */
function card({ rule, severity, message, note, help, place, lines }) {
  const source = element("div", "source scroll", element("div", "", ...lines.flatMap(row)));
  Object.assign(source, { tabIndex: 0, role: "group", ariaLabel: place });
  const advice = (/** @type {string} */ title, /** @type {string | null} */ text) =>
    text ? [element("dt", "", title), element("dd", "", ...prose(text))] : [];
  return element(
    "article",
    `panel finding ${severity}`,
    element(
      "div",
      "",
      element("p", "quiet", element("span", "badge", severity), " ", place),
      element("h2", "", ...prose(message)),
      element(
        "dl",
        "",
        ...advice("Why", note),
        ...advice("Fix", help),
        ...advice("More", `\`seedbed explain ${rule}\``),
      ),
    ),
    source,
  );
}

/**
 * @param {SourceLine} line
 * @param {number} index
 * @param {SourceLine[]} lines
 */
function row({ file, number, text, label, marked }, index, lines) {
  const before = lines[index - 1];
  const gap = before && (before.file !== file ? file : before.number + 1 < number && "⋮");
  // Columns count characters, and a string's indices do not.
  const part = (/** @type {number[]} */ ...ends) => [...text].slice(...ends).join("");
  const parts = marked
    ? [part(0, marked[0]), element("mark", "", part(...marked)), part(marked[1])]
    : [text];
  return [
    ...(gap ? [element("div", "gap", gap)] : []),
    element("div", marked ? "marked" : "", element("span", "number", `${number}`), ...parts),
    ...(label ? [element("div", "label", "↳ ", ...prose(label))] : []),
  ];
}
