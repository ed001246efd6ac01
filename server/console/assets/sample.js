// A sample, read from one line of the API's JSON Lines.

import { timeOf } from "./format.js";

const jsonEncodings = ["application/json", "text/json", "text/json5"];
const textEncodings = ["text/plain", "zenoh/string"];
const upToValue = /^\{"key":"(?:[^"\\]|\\.)*","value":/;

/** @param {string} base64 */
function decode(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

export class Sample {
  /** @param {string} line */
  constructor(line) {
    const row = JSON.parse(line);
    /** @type {string} */
    this.key = row.key;
    /** @type {string} */
    this.encoding = row.encoding;
    /** @type {string | null} */
    this.timestamp = row.timestamp;
    this.time = this.timestamp ? timeOf(this.timestamp) : NaN;
    this.deleted = row.kind === "delete";
    this.attachment = row.attachment_base64 === undefined ? null : decode(row.attachment_base64);

    const encoder = new TextEncoder();
    if (row.value_base64 !== undefined) {
      this.payload = decode(row.value_base64);
    } else if (row.value === null) {
      this.payload = new Uint8Array();
    } else if (jsonEncodings.includes(row.encoding)) {
      // Parsing and printing it again would round a 64-bit integer.
      this.payload = encoder.encode(line.slice(upToValue.exec(line)?.[0].length, line.lastIndexOf(',"encoding":"')));
    } else {
      this.payload = textEncodings.includes(row.encoding) ? encoder.encode(row.value) : decode(row.value);
    }
  }

  /** The encoding without its schema. */
  get mediaType() {
    return this.encoding.split(";")[0].trim().toLowerCase();
  }

  /** The payload as text, or null if it is binary. */
  get text() {
    return textOf(this.payload);
  }

  /** What the payload means as JSON, whatever its encoding, or undefined. */
  get json() {
    try {
      return /** @type {unknown} */ (JSON.parse(this.text ?? ""));
    } catch {
      return undefined;
    }
  }
}

/** @param {Uint8Array} bytes */
export function textOf(bytes) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
    return /[\0-\x08\x0e-\x1f]/.test(text) ? null : text;
  } catch {
    return null;
  }
}
