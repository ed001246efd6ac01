// The node's status, polled once for all who show it.

import { fetchStatus } from "./api.js";
import { poll } from "./poll.js";

/** @typedef {{cold: string, warm: string, hot: string}} Eras a fingerprint each, in decimal; "0" is empty */
/**
 * @typedef {object} PeerStatus
 * @property {string} replica
 * @property {string} node
 * @property {string} standing
 * @property {"unreachable" | "aligned" | "catching up" | "differs" | "unsettled"} agreement
 * @property {boolean} history
 * @property {string} [last_contact]
 * @property {string} [last_aligned]
 * @property {number} [taken]
 * @property {number} [expected]
 * @property {number} skew_seconds
 * @property {Eras} eras
 * @property {string} [last_error]
 */
/**
 * @typedef {object} ReplicationStatus
 * @property {string} standing
 * @property {number} [awaited]
 * @property {Eras} eras
 * @property {PeerStatus[]} peers
 * @property {{node: string, settings: string[]}[]} [mismatches]
 * @property {number} interval_seconds
 * @property {number} hot intervals
 * @property {number} warm intervals
 * @property {number} pulls
 * @property {number} failed_pulls
 * @property {number} events_taken
 * @property {number} bytes_received
 * @property {number} undelivered_history
 * @property {string} [last_error]
 */
/**
 * @typedef {object} StorageStatus
 * @property {string} name
 * @property {string} key_expr
 * @property {string} replica_id
 * @property {string} volume
 * @property {boolean} history
 * @property {number} keys
 * @property {number} tombstones
 * @property {number} history_events
 * @property {number} history_bytes
 * @property {number} merged
 * @property {number} dropped
 * @property {string} [last_error]
 * @property {{pending_events: number, error?: string}} [spool] of a volume that uploads
 * @property {ReplicationStatus} [replication]
 */
/**
 * @typedef {object} NodeStatus
 * @property {string} id
 * @property {string} version
 * @property {string} mode
 * @property {string} started
 * @property {string[]} locators
 * @property {{id: string, mode: string, links: string[] | null}[]} neighbours
 * @property {StorageStatus[]} storages
 */
/** @typedef {(node: NodeStatus | undefined, error: unknown) => void} Watcher gets the last status that arrived */

const maxRates = 60;

/** Writes a second between one poll and the next, oldest first. @type {number[]} */
export const writeRates = [];

/** @type {Set<Watcher>} */
const watchers = new Set();
/** @type {{node?: NodeStatus, at: number, error: unknown}} */
const last = { at: 0, error: null };

/** @param {NodeStatus} node */
const merged = (node) => node.storages.reduce((sum, storage) => sum + storage.merged, 0);

/** @param {HTMLElement} indicator shows whether the node answers */
export function pollStatus(indicator) {
  const { signal } = new AbortController();
  poll(signal, async () => {
    const node = await fetchStatus(signal);
    const at = performance.now();
    if (last.node) writeRates.push((Math.max(merged(node) - merged(last.node), 0) * 1000) / (at - last.at));
    writeRates.splice(0, writeRates.length - maxRates);
    Object.assign(last, { node, at });
  }, (error) => {
    last.error = error;
    const [text, tone] = error ? ["Offline", "bad"] : ["Live", "good"];
    if (indicator.textContent !== text) Object.assign(indicator, { textContent: text, className: `badge ${tone}` });
    for (const watcher of watchers) watcher(last.node, error);
  });
}

/** @param {AbortSignal} signal @param {Watcher} watcher */
export function watchStatus(signal, watcher) {
  watchers.add(watcher);
  signal.addEventListener("abort", () => watchers.delete(watcher));
  watcher(last.node, last.error);
}
