// Each replicated storage, with how every other replica stands to this one.

import { now } from "./api.js";
import { fill, h, update } from "./dom.js";
import { differingEras, drawEras, eraNames } from "./eras.js";
import * as format from "./format.js";
import { watchStatus } from "./status.js";
import { badge, card, empty, failure, heading } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./status.js").PeerStatus} PeerStatus */
/** @typedef {import("./status.js").ReplicationStatus} ReplicationStatus */

/** The tone of each agreement, worst first. */
const tones = { unsettled: "bad", unreachable: "bad", "catching up": "busy", differs: "busy", aligned: "good" };
const notableSkewSeconds = 0.5;
const and = new Intl.ListFormat("en");

/** @param {string} instant */
const since = (instant) => format.ago(Math.max(now() - Date.parse(instant), 0));

/** One badge for a whole group. @param {ReplicationStatus} status */
export function summarize(status) {
  const peers = status.peers.filter(({ standing }) => standing !== "replaced");
  for (const [agreement, tone] of Object.entries(tones)) {
    const count = peers.filter((peer) => peer.agreement === agreement).length;
    if (count === 0) continue;
    if (agreement === "aligned") return badge(`${count + 1} replicas aligned`, tone);
    return badge(agreement === "catching up" ? agreement : `${count} of ${peers.length + 1} ${agreement}`, tone);
  }
  return status.mismatches ? badge("settings differ", "bad") : badge("only replica");
}

/** @param {ReplicationStatus} status @param {PeerStatus} peer @param {boolean} history whether we keep any */
function explain(status, peer, history) {
  const eras = differingEras(status.eras, peer);
  const where = eras.length > 0
    ? `the ${and.format(eras)} era${eras.length > 1 ? "s" : ""}`
    : history && peer.history ? "history or the newest writes" : "the newest writes";
  const taken = peer.taken ?? 0;
  switch (peer.agreement) {
    case "aligned":
      return peer.last_aligned && `Compared ${since(peer.last_aligned)}`;
    case "unreachable":
      return peer.last_contact && `Last heard ${since(peer.last_contact)}`;
    case "differs":
      return `Differs in ${where}`;
    case "unsettled":
      return `Still differs in ${where} after several pulls. Run varve verify.`;
    case "catching up":
      return h("div", {},
        h("progress", { max: peer.expected, value: peer.expected && taken, "aria-label": "Catching up" }),
        peer.expected ? `Took ${format.count(taken)} of about ${format.count(peer.expected)} events` : `Took ${format.plural(taken, "event")}`);
  }
}

/** @param {Child} name @param {string} about @param {HTMLElement} core @param {...Child} verdict */
const row = (name, about, core, ...verdict) =>
  h("div", { class: "replica" }, h("div", {}, h("strong", {}, name), h("small", {}, about)), core, h("div", { class: "verdict" }, ...verdict));

/** @param {ReplicationStatus} status @param {PeerStatus} peer @param {boolean} history */
function peerRow(status, peer, history) {
  const skew = peer.skew_seconds;
  return row(
    h("span", { title: `Node ${peer.node}` }, "Node ", h("code", {}, format.shortId(peer.node))),
    `replica ${format.shortId(peer.replica)}, ${peer.standing}`,
    drawEras(status.eras, peer),
    badge(peer.agreement, tones[peer.agreement]),
    h("small", {}, explain(status, peer, history)),
    Math.abs(skew) >= notableSkewSeconds && h("small", {}, `Its clock seems ${format.duration(Math.abs(skew) * 1000, 1)} ${skew > 0 ? "ahead" : "behind"}`),
    peer.last_error && h("small", { class: "wrong" }, peer.last_error),
  );
}

/** @param {ReplicationStatus} status */
function legend({ interval_seconds, hot, warm }) {
  const [hotEnd, warmEnd] = [hot, hot + warm].map((intervals) => format.duration(intervals * interval_seconds * 1000, 1));
  const ages = { cold: `older than ${warmEnd}`, warm: `${hotEnd} to ${warmEnd}`, hot: `the last ${hotEnd}` };
  return h("div", { class: "replica legend" }, h("span"),
    h("div", { class: "core" }, ...eraNames.map((era) => h("small", { class: `era ${era}` }, h("b", {}, era), " ", ages[era]))));
}

/** @param {import("./status.js").StorageStatus} storage @param {ReplicationStatus} status */
function group(storage, status) {
  const problems = [
    status.last_error,
    status.undelivered_history > 0 && `Retention dropped ${format.plural(status.undelivered_history, "version")} before every replica had them.`,
    ...(status.mismatches ?? []).map((m) => `Node ${format.shortId(m.node)} has some of these keys, but cannot align: ${m.settings.join("; ")}`),
  ];
  const own = row("This node", `replica ${format.shortId(storage.replica_id)}, ${status.standing}`, drawEras(status.eras),
    h("span", {}, format.plural(storage.keys, "key")),
    Boolean(status.awaited) && h("small", {}, `Counts in quorums after pulling from ${status.awaited} more`));
  const totals = `Since its start this node has made ${format.plural(status.pulls, "pull")}` +
    `${status.failed_pulls > 0 ? `, of which ${format.count(status.failed_pulls)} failed,` : ""} and taken ` +
    `${format.plural(status.events_taken, "event")} in ${format.bytes(status.bytes_received)}.`;
  const alone = h("span", {}, "For a second replica, run ", h("code", {}, `varve serve --store '${storage.key_expr}' -e ENDPOINT`), " on another host.");
  return card(h("span", {}, storage.name, " ", h("code", { class: "dim aside" }, storage.key_expr)), [summarize(status)],
    ...problems.filter(Boolean).map(failure),
    legend(status), own, ...status.peers.map((peer) => peerRow(status, peer, storage.history)),
    h("p", { class: "note totals" }, status.peers.length > 0 ? totals : alone));
}

/**
 * @param {HTMLElement} view
 * @param {AbortSignal} signal
 */
export function showReplication(view, signal) {
  const [problem, groups] = [h("div"), h("div", { class: "stack" })];
  fill(view, heading("Replication", "Replicas, as this node sees them"), problem, groups);
  watchStatus(signal, (node, error) => {
    update(problem, error !== null && failure(error));
    if (!node) return;
    const cards = node.storages.flatMap((storage) => (storage.replication ? [group(storage, storage.replication)] : []));
    update(groups, ...cards, cards.length === 0 &&
      empty("No replicated storage", "A storage is replicated if it comes from ", h("code", {}, "--store"), " or has a ", h("code", {}, "replication"), " section."));
  });
}
