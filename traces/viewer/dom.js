// The page's parts. Text only ever enters the document as text nodes, so no name can become markup.

import { integer, percent } from "./format.js";

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | ((event: any) => void)>} attributes Functions are listeners.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/** @type {<E extends Element>(element: E, ...children: Child[]) => E} */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @type {(title: string, note: string, ...children: Child[]) => HTMLElement} */
export const card = (title, note, ...children) =>
  h("section", { class: "card", "aria-label": title }, h("h2", {}, title), note !== "" && hint(note), ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const hint = (...children) => h("p", { class: "hint" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const toolbar = (...children) => h("div", { class: "toolbar" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const columns = (...children) => h("div", { class: "columns" }, ...children);

/** @type {(text: string, click: () => void) => HTMLButtonElement} */
export const button = (text, click) => h("button", { click }, text);

/** @type {(text: string, click: () => void) => HTMLButtonElement} */
export const link = (text, click) => h("button", { class: "link", click }, text);

/** @type {(text: string) => HTMLElement} */
export const notice = (text) => h("p", { class: "notice", role: "note" }, text);

/** @type {(label: string, input: (text: string) => void, value?: string) => HTMLInputElement} */
export const searchBox = (label, input, value = "") =>
  h("input", {
    type: "search",
    value,
    placeholder: `${label}  ( / )`,
    "aria-label": label,
    input: (event) => input(event.target.value.trim().toLowerCase()),
  });

/**
 * A drop-down list, or nothing if there is no choice.
 * @type {(label: string, names: string[], chosen: number, change: (index: number) => void) => Child}
 */
export function choice(label, names, chosen, change) {
  const select = h("select", { "aria-label": label, change: () => change(select.selectedIndex) });
  fill(select, ...names.map((name) => h("option", {}, name))).selectedIndex = chosen;
  return names.length > 1 && h("label", {}, label, select);
}

/** "0", "1", ... @type {(count: number) => string[]} */
export const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));

/** Colours are the names of CSS variables. @type {(colour: string) => HTMLElement} */
const swatch = (colour) => h("i", { class: "swatch", style: `background: var(--${colour})` });

/** Each name appears once. @type {(entries: {name: string, colour: string}[]) => HTMLElement} */
export function legend(entries) {
  const colours = new Map(entries.map(({ name, colour }) => [name, colour]));
  return h("div", { class: "legend" }, ...[...colours].map(([name, colour]) => h("span", {}, swatch(colour), name)));
}

/** @type {(share: number, colour: string) => HTMLElement} */
export const fillBar = (share, colour) =>
  h("i", { style: `width: ${100 * Math.min(share, 1)}%; background: var(--${colour})` });

/** @type {(share: number, colour: string) => HTMLElement} */
export const bar = (share, colour) => h("div", { class: "bar" }, fillBar(share, colour));

/** @typedef {{name: string, cycles: number, colour: string, open?: () => void}} Share */

/** @type {(shares: Share[], whole: number) => HTMLElement} */
export const stack = (shares, whole) =>
  h(
    "div",
    { class: "bar stack" },
    ...shares.map(({ cycles, colour }) => cycles > 0 && fillBar(cycles / whole, colour)),
  );

/**
 * @param {Child[]} headings
 * @param {string[]} styles The class of each column.
 * @param {Child[][]} rows
 * @param {Child[]} [total]
 */
export function table(headings, styles, rows, total) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const row = (tag, cells) => h("tr", {}, ...cells.map((cell, index) => h(tag, { class: styles[index] ?? "" }, cell)));
  const body = h("tbody", {}, ...rows.map((cells) => row("td", cells)));
  const foot = total && h("tfoot", {}, row("td", total));
  return h("div", { class: "scrolls" }, h("table", {}, h("thead", {}, row("th", headings)), body, foot ?? null));
}

/** @type {(heading: string, shares: Share[], whole: number) => HTMLElement} */
export const shareTable = (heading, shares, whole) =>
  table(
    [heading, "Cycles", "Share", ""],
    ["name", "number", "number", "graphic"],
    shares.map(({ name, cycles, colour, open }) => [
      open ? link(name, open) : name,
      integer(cycles),
      percent(cycles / whole),
      bar(cycles / whole, colour),
    ]),
  );

/** Leaves out what has no value. @type {(facts: Record<string, Child>) => HTMLElement} */
export const factList = (facts) =>
  h("dl", {}, ...Object.entries(facts).flatMap(([name, fact]) => (fact ? [h("dt", {}, name), h("dd", {}, fact)] : [])));

const tooltip = h("div", { class: "tooltip", role: "tooltip", hidden: "" });

export function hideTooltip() {
  tooltip.hidden = true;
}

/** @type {(element: HTMLElement, describe: (x: number, y: number) => string[] | undefined) => void} */
export function addTooltip(element, describe) {
  element.addEventListener("pointerleave", hideTooltip);
  element.addEventListener("pointermove", (event) => {
    const lines = event.buttons ? undefined : describe(event.offsetX, event.offsetY);
    tooltip.hidden = !lines;
    if (!lines) return;
    document.body.append(fill(tooltip, ...lines.map((line) => h("div", {}, line))));
    tooltip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20), 0)}px`;
    tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
  });
}
