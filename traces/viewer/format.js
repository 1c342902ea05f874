// Figures as people read them.

/** @typedef {(value: number) => string} Format */

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** @type {Format} */
export const integer = (value) => whole.format(value);

/** @type {Format} */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @type {(value: number, base: number, units: string[]) => string} */
function scaled(value, base, units) {
  let unit = 0;
  for (; Math.abs(value) >= base && unit < units.length - 1; unit++) value /= base;
  return `${Math.abs(value) >= 1000 ? integer(value) : brief.format(value)}${units[unit]}`;
}

/** @type {Format} */
export const size = (bytes) => scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);

/** @type {Format} */
export const compact = (value) => scaled(value, 1000, ["", " k", " M", " G", " T", " P"]);

/** @type {Format} */
export const duration = (seconds) => scaled(seconds * 1e9, 1000, [" ns", " µs", " ms", " s"]);

/** @type {Format} */
export const rate = (value) => (value >= 100 ? integer(value) : brief.format(value));

/** @type {(format: Format, value: number) => string} */
export const signed = (format, value) => (value === 0 ? "" : value < 0 ? "−" : "+") + format(Math.abs(value));

/** A source line without its folders. @type {(source: ?string) => string} */
export const shortSource = (source) => source?.replace(/.*[\\/]/, "") ?? "";
