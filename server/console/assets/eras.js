// Draws a replica's three eras as a core of sediment. The layers of an era come
// from its fingerprint, so equal data looks equal.

import { h, svg } from "./dom.js";

/** @typedef {import("./status.js").Eras} Eras */
/** @typedef {import("./status.js").PeerStatus} PeerStatus */

/** @type {(keyof Eras)[]} oldest first */
export const eraNames = ["cold", "warm", "hot"];

/**
 * Returns the eras in which a peer's data differs from ours. Two digests are
 * not of one instant, so an interval may lie in neighbouring eras on the two
 * sides. Fingerprints are XORs, and such a move changes both eras alike.
 * @param {Eras} ours
 * @param {PeerStatus} peer
 */
export function differingEras(ours, peer) {
  const [cold, warm, hot] = eraNames.map((era) => BigInt(ours[era]) ^ BigInt(peer.eras[era]));
  if (peer.agreement === "aligned" || peer.agreement === "unreachable" || (cold ^ warm ^ hot) === 0n) return [];
  const differs = { cold: cold !== 0n && cold !== warm, warm: warm !== 0n && warm !== cold && warm !== hot, hot: hot !== 0n && hot !== warm };
  return eraNames.filter((era) => differs[era] || (cold === warm && warm === hot));
}

/** @param {string} fingerprint */
const hex = (fingerprint) => BigInt(fingerprint).toString(16).padStart(16, "0");

/** Each pair of bits shades one layer. @param {string} fingerprint */
function layers(fingerprint) {
  const bits = BigInt(fingerprint);
  const shades = Array.from({ length: 32 }, (_, i) => Number((bits >> BigInt(2 * i)) & 3n));
  return svg("svg", { viewBox: "0 0 32 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    ...shades.map((shade, x) => svg("rect", { x, width: 1, height: 1, opacity: 0.4 + shade * 0.2 })));
}

/**
 * @param {Eras} ours
 * @param {PeerStatus} [peer] or none, for this node's own replica
 */
export function drawEras(ours, peer) {
  const differing = peer ? differingEras(ours, peer) : [];
  return h("div", { class: "core" }, ...eraNames.map((era) => {
    const state = !peer ? "own" : peer.agreement === "unreachable" ? "unknown" : differing.includes(era) ? "differs" : "same";
    const fingerprint = peer && state === "differs" ? peer.eras[era] : ours[era];
    const filled = fingerprint !== "0" && state !== "unknown";
    const label = filled ? hex(fingerprint).slice(0, 8) : state !== "unknown" && "empty";
    return h("div", { class: `era ${era} ${state}`, role: "img", "aria-label": `${era} era: ${state}`, title: filled && hex(fingerprint) },
      h("div", { class: filled ? "layers" : "layers bare" }, filled && layers(fingerprint)),
      h("small", {}, h("code", {}, label), state !== "own" && h("b", {}, state)));
  }));
}
