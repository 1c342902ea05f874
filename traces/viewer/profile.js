// The frame of a profile's report: its header, its tabs and its keys.

import { compareView, lettered } from "./compare_view.js";
import { card, choice, fill, h, hideTooltip, notice } from "./dom.js";
import { integer } from "./format.js";
import { memoryView } from "./memory_view.js";
import { operationsView } from "./operations_view.js";
import { loadData, themeButton } from "./page.js";
import { Session } from "./session.js";
import { summaryView } from "./summary_view.js";
import { hasLinks, systemView } from "./system_view.js";
import { tilesView } from "./tiles_view.js";
import { timelineView } from "./timeline_view.js";

/** @import {Profile, Report, Run} from "./data.js" */
/** @import {Child} from "./dom.js" */

/** @type {Report} */
const report = await loadData();

/** @type {Record<string, (session: Session) => Child[]>} */
const views = {
  summary: summaryView,
  timeline: (session) => (session.hasRun ? timelineView(session) : [card("No timeline", "The program has not run.")]),
  tiles: tilesView,
  memory: memoryView,
  operations: operationsView,
  ...(report.comparison && { compare: compareView }),
  ...(report.profiles.some(hasLinks) && { system: systemView }),
};
const names = Object.keys(views);
const tabs = names.map((name, index) =>
  h(
    "button",
    { role: "tab", title: `Key ${index + 1}`, click: ({ detail }) => go(name, undefined, detail > 0) },
    name[0].toUpperCase() + name.slice(1),
  ),
);
const title = h("div", { class: "title" });
const choices = h("div", { class: "toolbar" });
const panel = h("main", { role: "tabpanel", class: "rows", tabindex: -1 });

const viewInAddress = () => names.find((name) => location.hash === `#${name}`);
let view = viewInAddress() ?? (report.comparison ? "compare" : "summary");
/** A page inside a notebook has no address or history of its own. */
const hasHistory = window === top;
/** By entry of the browser's history: what brings it back. @type {Map<number, () => void>} */
const visits = new Map();
let visit = Date.now();
/** @type {Session} */
let session;

/** Redraws the header and the view, and keeps the focus on the list that asked for it. @param {() => void} redraw */
function keepingFocus(redraw) {
  const label = document.activeElement?.getAttribute("aria-label");
  redraw();
  [...document.querySelectorAll("select")].find((select) => select.ariaLabel === label)?.focus();
}

function omissions() {
  const { trace, run, profile } = session;
  const cut =
    `The timeline holds the first ${integer(trace.events.length)} of ${integer(run.event_count)} events, ` +
    `up to cycle ${integer(trace.end)}.`;
  const notes = [...profile.omissions, ...(trace.isWhole ? [] : [cut])];
  return view !== "compare" && notes.length > 0 && notice(`${notes.join(" ")} Totals are exact.`);
}

function draw() {
  const { profiles } = report;
  const { profile, run } = session;
  session.range.watchers = [];
  hideTooltip();
  document.title = `${profile.name} – Tilestep`;
  fill(title, h("h1", {}, profile.name), h("span", {}, profile.system));
  tabs.forEach((tab, index) => (tab.ariaSelected = String(names[index] === view)));
  const runs = profile.runs.map(({ name }) => name);
  keepingFocus(() => {
    fill(
      choices,
      choice("Profile", profiles.map(lettered), profiles.indexOf(profile), (index) => open(profiles[index])),
      choice("Run", runs, profile.runs.indexOf(run), (index) => open(profile, profile.runs[index])),
      theme,
    );
    fill(panel, omissions(), ...views[view](session));
  });
}

function rememberVisit() {
  const [was, wasIn, restore, top] = [view, session, session.remember(), scrollY];
  visits.set(visit, () => {
    [view, session] = [was, wasIn];
    restore();
    draw();
    scrollTo(0, top);
  });
}

/** @type {(name: string, prepare?: () => void, takesFocus?: boolean) => void} */
function go(name, prepare, takesFocus = true) {
  const moves = name !== view;
  if (moves && hasHistory) {
    rememberVisit();
    history.pushState((visit = Math.max(visit, ...visits.keys()) + 1), "", `#${name}`);
  }
  prepare?.();
  view = name;
  draw();
  if (!moves) return;
  scrollTo(0, 0);
  // With the focus left on a tab, the arrow keys would go on changing the view.
  if (takesFocus) panel.focus({ preventScroll: true });
}

/** @param {PopStateEvent} event */
function goBack({ state }) {
  rememberVisit();
  visit = state ?? Math.max(...visits.keys()) + 1;
  const restore = visits.get(visit);
  if (restore) return restore();
  view = viewInAddress() ?? view;
  history.replaceState(visit, "");
  draw();
}

/** @type {(profile: Profile, run?: Run) => void} */
function open(profile, run = profile.runs[profile.runs.length - 1]) {
  session = new Session(report, profile, run, go);
  draw();
}

const theme = themeButton(() => {
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("repaint"));
});

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = target instanceof Element && target.matches("input[type=search], select");
  if (isTyping || !event.isTrusted) return;
  const along = tabs.some((tab) => tab === target) && { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = along ? (names.indexOf(view) + along + names.length) % names.length : Number(key) - 1;
  const chart = panel.querySelector("canvas.keyed");
  if (next in names) {
    go(names[next], undefined, !along);
    if (along) tabs[next].focus();
  } else if (key === "/") {
    event.preventDefault();
    /** @type {?HTMLElement} */ (panel.querySelector("input[type=search]"))?.focus();
  } else if (chart && !(target instanceof HTMLCanvasElement && target.matches(".keyed"))) {
    // The view's first chart takes the keys that nothing else wants.
    const passed = new KeyboardEvent("keydown", { key, shiftKey: event.shiftKey, cancelable: true });
    if (!chart.dispatchEvent(passed)) event.preventDefault();
  }
}

document.addEventListener("keydown", shortcut);
document.body.append(
  h(
    "header",
    {},
    h("div", { class: "masthead" }, h("b", { class: "brand" }, "Tilestep"), title, choices),
    h("nav", { role: "tablist" }, ...tabs),
  ),
  panel,
);
if (hasHistory) {
  history.scrollRestoration = "manual";
  history.replaceState(visit, "", `#${view}`);
  addEventListener("popstate", goBack);
}
open(report.profiles[0]);
