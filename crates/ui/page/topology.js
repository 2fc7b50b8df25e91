// The diagram, and what stops when a chosen part fails.

/** @import { Design, Impact, Shape } from "./types.js" */

import { element, find, prose } from "./dom.js";

const TONES = { stops: "error", "may-stop": "warning", survives: "good" };

const diagram = find("#diagram");
const choice = /** @type {HTMLSelectElement} */ (find("#part"));
/** @type {Impact[]} */
let impacts = [];
/** It outlasts an edit that breaks the lab for a while. */
let chosen = "";

choice.addEventListener("change", () => choose(choice.value));
diagram.addEventListener("click", ({ target }) => {
  const key = target instanceof Element && target.closest(".part")?.getAttribute("data-key");
  if (key) choose(key === chosen ? "" : key);
});

/** @param {Design} design */
export function showTopology(design) {
  impacts = design.impacts;
  diagram.replaceChildren(build(design.diagram));
  const options = impacts.map(
    ({ key, part }) => new Option(key === "harvester" ? "all of Harvester" : part, key),
  );
  choice.replaceChildren(new Option("Choose a machine", ""), ...options);
  choice.disabled = impacts.length === 0;
  choose(chosen);
}

/** @param {Shape} shape */
function build({ tag, attributes, text, children }) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(text, ...children.map(build));
  return made;
}

/** @param {string} key */
function choose(key) {
  chosen = key;
  const impact = impacts.find((each) => each.key === key);
  choice.value = impact?.key ?? "";
  const parts = new Set(impacts.map((each) => each.key));
  for (const shape of diagram.querySelectorAll("[data-key]")) {
    const own = shape.getAttribute("data-key") ?? "";
    const effect = impact?.effects.find((each) => each.keys.includes(own));
    shape.classList.toggle("part", parts.has(own));
    shape.setAttribute("data-outcome", own === impact?.key ? "fails" : (effect?.outcome ?? ""));
  }
  find("#effects").replaceChildren(...describe(impact));
}

/** @param {Impact | undefined} impact */
function describe(impact) {
  const aside = (/** @type {string} */ text) => element("p", "quiet", ...prose(text));
  if (impacts.length === 0) return [aside("This needs a lab without errors.")];
  if (!impact)
    return [
      aside(
        "Or click one in the diagram. The answer follows from the design; no machine is asked.",
      ),
    ];
  if (impact.roles.length === 0) return [aside("Nothing stops: it has no role.")];
  const effects = impact.effects.map(({ outcome, subject, reason }) =>
    element(
      "li",
      "",
      element("span", `badge ${TONES[outcome]}`, outcome.replace("-", " ")),
      element("div", "", element("strong", "", ...prose(subject)), aside(reason)),
    ),
  );
  return [aside(impact.roles.join(", ")), element("ul", "", ...effects)];
}
