// Keeps views up to date. The console polls and never subscribes: a subscriber
// that falls behind slows the publishers, and a browser cannot keep up with them.

const shortestPauseMs = 1000;
const longestPauseMs = 60_000;
/** A poll rests this many times as long as it ran, which bounds its load. */
const restFactor = 4;

const wakeUps = new EventTarget();

/** Makes every poll run now. */
export const refresh = () => void wakeUps.dispatchEvent(new Event("wake"));

document.addEventListener("visibilitychange", refresh);

/**
 * Runs step again and again, while the page is visible, until signal aborts.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} step
 * @param {(error: unknown) => void} report is called after each step, with null unless it failed
 */
export async function poll(signal, step, report) {
  let woken = false;
  let resume = () => {};
  wakeUps.addEventListener("wake", () => ((woken = true), resume()), { signal });
  while (!signal.aborted) {
    const started = performance.now();
    woken = false;
    if (!document.hidden) {
      const error = await step().then(() => null, (error) => (error.name === "AbortError" ? null : error));
      if (!signal.aborted) report(error);
    }
    const pause = Math.min(Math.max(shortestPauseMs, (performance.now() - started) * restFactor), longestPauseMs);
    if (!woken) await new Promise((resolve) => setTimeout((resume = () => resolve(null)), pause));
  }
}
