// Numbers and times as people read them. Times are in the browser's zone.

const whole = new Intl.NumberFormat("en");
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

/** @param {number} n */
export const count = (n) => whole.format(Math.round(n));

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function number(n) {
  const size = Math.abs(n);
  if (n !== 0 && (size >= 1e15 || size < 1e-5)) return n.toExponential(3);
  return size >= 1e5 ? count(n) : precise.format(n);
}

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(n || 1) / 10), 4);
  return power === 0 ? plural(n, "byte") : `${(n / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB`;
}

/** @type {[number, string][]} */
const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];

/** @param {number} ms @param {number} [decimals] */
export function duration(ms, decimals = 0) {
  const [size, name] = units.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Math.floor((ms / size) * 10 ** decimals) / 10 ** decimals} ${name}`;
}

/** @param {number} ms that have passed */
export const ago = (ms) => (Math.abs(ms) < 1000 ? "just now" : ms < 0 ? `in ${duration(-ms)}` : `${duration(ms)} ago`);

/**
 * Returns "2027-01-02 15:04:05.000".
 * @param {number} ms since 1970
 */
export const dateTime = (ms) =>
  new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, -1).replace("T", " ");

/**
 * Returns the milliseconds since 1970 of a Zenoh timestamp, "time/id".
 * @param {string} timestamp
 */
export function timeOf(timestamp) {
  // Nanoseconds round up, as on the node. The rest is cut, so that a range that
  // starts at the result holds the sample.
  const nanos = (BigInt(timestamp.split("/")[0]) * 1_000_000_000n + 0xffff_ffffn) >> 32n;
  return Number(nanos / 1000n) / 1000;
}

/** @param {string} id */
export const shortId = (id) => id.slice(0, 8);
