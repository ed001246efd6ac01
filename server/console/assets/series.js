// Loads the points of a chart. However long the range, the node sends only a
// few hundred: past that it aggregates.

import { get } from "./api.js";
import { timeStep } from "./scale.js";

/** @typedef {import("./sample.js").Sample} Sample */
/** @typedef {{from: number, to: number}} Span in milliseconds since 1970 */
/** @typedef {{time: number, value: number, low: number, high: number}} Point */
/**
 * @typedef {object} Series
 * @property {Span} span
 * @property {Point[]} points oldest first
 * @property {number} total samples in the span
 * @property {number} every the length of a point's window, or 0 if points are samples
 * @property {boolean} counts whether values are numbers of samples
 */

const windows = 360;
const bars = 90;
const maxPlainPoints = 600;
const maxPlainBytes = 2 << 20;
const maxFields = 64;

/**
 * Returns the paths of the numbers in a JSON value that _field can name.
 * @param {unknown} json
 * @param {string[]} path
 * @returns {string[]}
 */
export function numericFields(json, path = []) {
  if (typeof json === "number") return [path.join(".") || "value"];
  if (typeof json !== "object" || json === null || Array.isArray(json) || path.length > 8) return [];
  return Object.entries(json)
    .filter(([name]) => /^[\p{L}\p{N}_-]+$/u.test(name))
    .flatMap(([name, member]) => numericFields(member, [...path, name]))
    .slice(0, maxFields);
}

/** @param {any} json @param {string} field @returns {unknown} */
const pick = (json, field) =>
  typeof json === "number" && field === "value" ? json : field.split(".").reduce((inner, name) => inner?.[name], json);

/** @param {Span} span */
export const timeParameter = ({ from, to }) =>
  `_time=[${new Date(Math.max(from, 0)).toISOString()}..${new Date(Math.ceil(to)).toISOString()}]`;

/** Where storages overlap, each answers. @param {Sample[]} samples */
export const distinct = (samples) =>
  [...new Map(samples.filter((s) => s.timestamp).map((s) => [s.timestamp, s])).values()].sort((a, b) => a.time - b.time);

/**
 * @param {string} key
 * @param {string} field or "" for the number of samples
 * @param {Span} span
 * @param {number} sampleBytes about how large a sample is
 * @param {AbortSignal} signal
 * @returns {Promise<Series>}
 */
export async function loadSeries(key, field, span, sampleBytes, signal) {
  const every = timeStep((span.to - span.from) / (field ? windows : bars));
  const selector = `${key}?${timeParameter(span)}`;
  /** @param {string} kind */
  async function aggregate(kind) {
    const replies = await get(`${selector};_agg=${kind};_every=${every}ms${field && `;_field=${field}`}`, signal);
    // A node that does not know _agg sends samples, which lack the windows' clock id.
    return new Map(replies.filter((s) => s.timestamp?.endsWith("/1")).map((s) => [s.time, Number(s.json)]));
  }

  const counts = await aggregate("count");
  const total = [...counts.values()].reduce((sum, n) => sum + n, 0);
  const series = { span, total, every, counts: !field };
  /** @param {Point[]} points */
  const usable = (points) => points.filter((p) => Number.isFinite(p.value)).sort((a, b) => a.time - b.time);
  if (!field) return { ...series, points: usable([...counts].map(([time, value]) => ({ time, value, low: 0, high: value }))) };

  if (total <= maxPlainPoints && total * sampleBytes <= maxPlainBytes) {
    const points = usable(distinct(await get(selector, signal)).map((sample) => {
      const value = /** @type {number} */ (pick(sample.json, field));
      return { time: sample.time, value, low: value, high: value };
    }));
    return { ...series, every: 0, total: points.length, points };
  }
  const [means, lows, highs] = await Promise.all(["mean", "min", "max"].map(aggregate));
  const points = [...means].map(([time, value]) => ({ time, value, low: lows.get(time) ?? value, high: highs.get(time) ?? value }));
  return { ...series, points: usable(points) };
}
