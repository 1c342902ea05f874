// What the reports of a profile and of a study share.

import { button } from "./dom.js";

/** What tilestep/profile/_viewer.py packed into the page. @returns {Promise<any>} */
export async function loadData() {
  const text = atob(document.getElementById("data")?.textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Sets the system's theme, and gives a button that changes it. @param {() => void} repaint */
export function themeButton(repaint) {
  const toggle = button("", () => setTheme(document.documentElement.dataset.theme !== "dark"));
  /** @param {boolean} isDark */
  function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    toggle.textContent = isDark ? "Light theme" : "Dark theme";
    repaint();
  }
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  setTheme(prefersDark.matches);
  return toggle;
}
