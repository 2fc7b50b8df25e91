// What surrounds the views: which one is shown, and the theme.

import { find } from "./dom.js";

const THEMES = ["system", "light", "dark"];

let fallback = "topology";

export function startFrame() {
  addEventListener("hashchange", showView);
  showView();
  let theme = Math.max(THEMES.indexOf(stored()?.getItem("theme") ?? ""), 0);
  applyTheme(theme);
  find("#theme").addEventListener("click", () => {
    theme = (theme + 1) % THEMES.length;
    stored()?.setItem("theme", applyTheme(theme));
  });
}

/**
 * Shows a view, unless the address names another.
 * @param {string} view
 */
export function suggestView(view) {
  fallback = view;
  showView();
}

function showView() {
  const links = [...find("nav").querySelectorAll("a")];
  const chosen = links.some((link) => link.hash === location.hash) ? location.hash : `#${fallback}`;
  for (const link of links) {
    link.ariaCurrent = link.hash === chosen ? "page" : null;
    find(`[data-view=${link.hash.slice(1)}]`).hidden = link.hash !== chosen;
  }
}

/** @param {number} index */
function applyTheme(index) {
  const theme = THEMES[index] ?? "system";
  document.documentElement.dataset.theme = theme;
  find("#theme").textContent = `Theme: ${theme}`;
  return theme;
}

/** A browser that blocks cookies refuses storage too. */
function stored() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}
