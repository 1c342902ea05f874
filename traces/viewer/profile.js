// The frame of a profile's report: its header, its tabs and its keys.

import { compareView, lettered } from "./compare_view.js";
import { card, choice, fill, h, hideTooltip } from "./dom.js";
import { integer } from "./format.js";
import { memoryView } from "./memory_view.js";
import { operationsView } from "./operations_view.js";
import { loadData, themeButton } from "./page.js";
import { Session } from "./session.js";
import { summaryView } from "./summary_view.js";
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
};
const names = Object.keys(views);
const tabs = names.map((name, index) =>
  h(
    "button",
    { role: "tab", title: `Key ${index + 1}`, click: () => show(name) },
    name[0].toUpperCase() + name.slice(1),
  ),
);
const title = h("div", { class: "title" });
const choices = h("div", { class: "toolbar" });
const panel = h("main", { role: "tabpanel", class: "rows" });

let view = names.find((name) => location.hash === `#${name}`) ?? (report.comparison ? "compare" : "summary");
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
  return notes.length > 0 && h("p", { class: "notice", role: "note" }, `${notes.join(" ")} Totals are exact.`);
}

/** @param {string} name */
function show(name) {
  view = name;
  session.range.watchers = [];
  hideTooltip();
  tabs.forEach((tab, index) => (tab.ariaSelected = String(names[index] === name)));
  keepingFocus(() => fill(panel, omissions(), ...views[name](session)));
  // A page inside a notebook has no address of its own.
  if (window === top) history.replaceState(null, "", `#${name}`);
}

/** @type {(profile: Profile, run?: Run) => void} */
function open(profile, run = profile.runs[profile.runs.length - 1]) {
  const { profiles } = report;
  session = new Session(report, profile, run, show);
  document.title = `${profile.name} – Tilestep`;
  fill(title, h("h1", {}, profile.name), h("span", {}, profile.system));
  const runs = profile.runs.map(({ name }) => name);
  keepingFocus(() =>
    fill(
      choices,
      choice("Profile", profiles.map(lettered), profiles.indexOf(profile), (index) => open(profiles[index])),
      choice("Run", runs, profile.runs.indexOf(run), (index) => open(profile, profile.runs[index])),
      theme,
    ),
  );
  show(view);
}

const theme = themeButton(() => {
  for (const canvas of document.querySelectorAll("canvas")) canvas.dispatchEvent(new Event("repaint"));
});

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target instanceof Element && target.matches("input[type=search], select")) return;
  const along = tabs.some((tab) => tab === target) && { ArrowLeft: -1, ArrowRight: 1 }[key];
  const next = along ? (names.indexOf(view) + along + names.length) % names.length : Number(key) - 1;
  if (next in names) {
    show(names[next]);
    (along ? tabs[next] : (panel.querySelector("canvas") ?? tabs[next])).focus({ preventScroll: true });
  } else if (key === "/") {
    event.preventDefault();
    /** @type {?HTMLElement} */ (panel.querySelector("input[type=search]"))?.focus();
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
open(report.profiles[0]);
