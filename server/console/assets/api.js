// Every request that the console makes.

import { Sample } from "./sample.js";

/** The most that one query loads into the page. */
export const maxAnswerBytes = 48 << 20;

/** @typedef {{name: string, timestamp?: string, history?: boolean}} Entry a key, or a folder if its name ends in "/" */
/** @typedef {{samples: Sample[], errors: string[], cut: boolean}} Answer */

// A reverse proxy may serve the node under a path.
const root = location.origin + location.pathname.replace(/[^/]*$/, "");
let clockOffset = 0;

/** The node's time in milliseconds, which the browser's need not match. */
export const now = () => Date.now() + clockOffset;

/**
 * @param {string} selector
 * @param {...string} more parameters
 */
export function urlOf(selector, ...more) {
  const [key, ...rest] = selector.split("?");
  if (/^\.{0,2}$/.test(key)) throw new Error(`A URL cannot name the key "${key}".`);
  // A browser would resolve the chunks "." and "..", and so name another key.
  const slash = /(^|\/)\.\.?(\/|$)/.test(key) ? "%2F" : "/";
  const query = [...more, rest.join("?")].filter(Boolean).map(encodeURIComponent).join("&");
  return root + key.split("/").map(encodeURIComponent).join(slash) + (query && `?${query}`);
}

/**
 * @param {string} url
 * @param {RequestInit} init
 */
async function request(url, init) {
  const response = await fetch(url, { cache: "no-store", ...init }).catch((error) => {
    throw init.signal?.aborted ? error : new Error("The node does not answer. Is it running?");
  });
  if (!response.ok) throw new Error((await response.text()).trim() || `HTTP status ${response.status}`);
  return response;
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<import("./status.js").NodeStatus>}
 */
export const fetchStatus = async (signal) => (await request(`${root}@varve/status`, { signal })).json();

/**
 * Lists the stored keys that start with prefix, each cut after its next slash.
 * @param {string} prefix
 * @param {string} from the least name wanted
 * @param {number} limit
 * @param {AbortSignal} [signal]
 * @returns {Promise<{entries: Entry[], next?: string}>}
 */
export async function list(prefix, from, limit, signal) {
  const query = new URLSearchParams({ prefix, from, limit: String(limit) });
  const page = await (await request(`${root}@varve/console/keys?${query}`, { signal })).json();
  clockOffset = page.now - Date.now();
  return page;
}

/**
 * Returns a key's entry, if this node stores a value for it.
 * @param {string} key
 * @param {AbortSignal} [signal]
 */
export const head = async (key, signal) => (await list(key, "", 1, signal)).entries.find((entry) => entry.name === key);

/**
 * Runs a query, and stops reading after maxSamples or maxAnswerBytes.
 * @param {string} selector
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export async function query(selector, signal, maxSamples = Infinity) {
  const { body } = await request(urlOf(selector, "_format=jsonl"), { signal });
  const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  /** @type {Answer} */
  const answer = { samples: [], errors: [], cut: false };
  for (let partial = "", size = 0; !answer.cut; ) {
    const { value: text, done } = await reader.read();
    if (done) return answer;
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      const sample = new Sample(line);
      if (sample.key === "ERROR" && !sample.timestamp) answer.errors.push(sample.text ?? `an error in ${sample.encoding}`);
      else if (answer.samples.length < maxSamples) answer.samples.push(sample);
      else answer.cut = true;
    }
    answer.cut ||= (size += text.length) > maxAnswerBytes;
  }
  await reader.cancel();
  return answer;
}

/**
 * Is query for a caller that needs the whole answer.
 * @param {string} selector
 * @param {AbortSignal} signal
 */
export async function get(selector, signal) {
  const { samples, errors, cut } = await query(selector, signal);
  if (errors.length > 0) throw new Error(errors.join("\n"));
  if (cut) throw new Error("The answer is too large to show here. Download it, or use varve get.");
  return samples;
}

/**
 * @param {string} key
 * @param {Blob | string} value
 * @param {string} encoding
 */
export const put = (key, value, encoding) =>
  request(urlOf(key), { method: "PUT", body: value, headers: { "Content-Type": encoding } });

/**
 * @param {string} keyExpr
 * @param {boolean} purge
 */
export const remove = (keyExpr, purge) => request(urlOf(keyExpr, purge ? "_op=purge" : ""), { method: "DELETE" });
