// Shows a payload as JSON, text, an image or hex.

import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { highlight } from "./json.js";
import { textOf } from "./sample.js";
import { failure } from "./widgets.js";

/** @typedef {import("./sample.js").Sample} Sample */

const maxText = 256 << 10;
const maxHex = 16 << 10;
const maxPreview = 160;

const partly = () => h("p", { class: "note" }, "Only the start is shown. Download the value for the rest.");

/** @param {Uint8Array} bytes */
const hexPairs = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const dump = h("pre", { class: "hex", tabindex: 0 });
  for (let at = 0; at < Math.min(bytes.length, maxHex); at += 16) {
    const line = bytes.subarray(at, at + 16);
    const letters = String.fromCharCode(...line).replace(/[^ -~]/g, "·");
    const offset = h("span", { class: "dim" }, at.toString(16).padStart(6, "0"));
    dump.append(offset, `  ${hexPairs(line).padEnd(47)}  `, h("span", { class: "dim" }, letters), "\n");
  }
  return [dump, bytes.length > maxHex && partly()];
}

/** An img element runs no script, even of an SVG. @param {Sample} sample */
function image(sample) {
  const img = h("img", { alt: `The image at ${sample.key}` });
  const frame = h("div", { class: "picture" }, img);
  img.onerror = () => fill(frame, failure(`The browser cannot show this value as ${sample.mediaType}.`));
  const reader = new FileReader();
  reader.onload = () => (img.src = String(reader.result));
  reader.readAsDataURL(new Blob([sample.payload], { type: sample.mediaType }));
  return [frame];
}

/** @type {Record<string, (sample: Sample) => import("./dom.js").Child[]>} */
const renderers = {
  Image: image,
  JSON(sample) {
    const text = sample.text ?? "";
    const { content, whole } = highlight(text.slice(0, maxText));
    return [h("pre", { tabindex: 0 }, content), (!whole || text.length > maxText) && partly()];
  },
  Text(sample) {
    const text = sample.text ?? "";
    return [h("pre", { tabindex: 0 }, text.slice(0, maxText)), text.length > maxText && partly()];
  },
  Hex: (sample) => hexDump(sample.payload),
};

/**
 * Returns the ways to show a sample, starting with the one its encoding asks for.
 * @param {Sample} sample
 */
export function formsOf(sample) {
  const type = sample.mediaType;
  const forms = sample.text === null ? ["Hex"] : ["Text", "Hex"];
  if (sample.json !== undefined) forms.splice(/json/.test(type) ? 0 : 1, 0, "JSON");
  if (/^image\/[\w.+-]+$/.test(type)) forms.unshift("Image");
  return forms;
}

/** @param {Sample} sample @param {string} form one of formsOf(sample) */
export const renderValue = (sample, form) =>
  sample.payload.length === 0 ? [h("p", { class: "note" }, "The value is empty.")] : renderers[form](sample);

/** One line that stands for some bytes. @param {Uint8Array} bytes */
export const glimpse = (bytes) =>
  textOf(bytes)?.slice(0, maxPreview) ?? hexPairs(bytes.subarray(0, 12)) + (bytes.length > 12 ? " …" : "");

/** A sample's value in a table. @param {Sample} sample */
export function preview(sample) {
  const size = format.bytes(sample.payload.length);
  if (sample.deleted) return h("span", { class: "badge bad" }, "deleted");
  if (sample.payload.length === 0) return h("span", { class: "dim" }, "empty");
  if (sample.mediaType.startsWith("image/")) return h("span", { class: "dim" }, `image, ${size}`);
  return h("code", { class: "clip", title: size }, glimpse(sample.payload));
}
