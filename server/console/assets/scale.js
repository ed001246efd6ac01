// Round numbers and times for a chart's axes and windows.

import { dateTime, number } from "./format.js";

/** @typedef {{at: number, label: string}} Tick */

const second = 1000;
const minute = 60 * second;
const hour = 60 * minute;
export const day = 24 * hour;

const timeSteps = [
  1, 2, 5, 10, 20, 50, 100, 200, 500,
  ...[1, 2, 5, 10, 15, 30].map((n) => n * second),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 30, 90, 365].map((n) => n * day),
];

/** Returns a round length of time that is no shorter than ms. @param {number} ms */
export const timeStep = (ms) => timeSteps.find((step) => step >= ms) ?? Math.ceil(ms / (365 * day)) * 365 * day;

/**
 * @param {number} from
 * @param {number} to
 * @param {number} most ticks wanted
 * @returns {Tick[]}
 */
export function timeTicks(from, to, most) {
  const step = timeStep((to - from) / most);
  /** @param {number} ms */
  const zone = (ms) => new Date(ms).getTimezoneOffset() * minute;
  const ticks = [];
  for (let local = Math.ceil((from - zone(from)) / step) * step; local + zone(local) <= to; local += step) {
    const at = local + zone(local);
    const [date, time] = dateTime(at).split(" ");
    const clock = step < second ? time.slice(3) : time.slice(0, step < minute ? 8 : 5);
    ticks.push({ at, label: step >= day || local % day === 0 ? date : clock });
  }
  return ticks;
}

/**
 * Returns ticks of which the first and last enclose low and high.
 * @param {number} low
 * @param {number} high
 * @returns {Tick[]}
 */
export function valueTicks(low, high) {
  // A range too narrow for floats to divide is drawn as a flat line.
  if (high - low <= Math.abs(high) * 1e-12) [low, high] = [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)];
  const rough = high / 5 - low / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((n) => n * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  const decimals = Math.max(0, -Math.floor(Math.log10(step)));
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => {
    const at = (first + i) * step;
    return { at, label: decimals > 0 && decimals < 10 ? at.toFixed(decimals) : number(at) };
  });
}
