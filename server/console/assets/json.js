// Lays out JSON text without parsing it, so every number keeps its digits.

import { h } from "./dom.js";

const token = /("(?:[^"\\]|\\.)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;
const maxTokens = 20_000;
const maxIndent = 40;

/**
 * @param {string} text valid JSON
 * @returns {{content: DocumentFragment, whole: boolean}}
 */
export function highlight(text) {
  const content = new DocumentFragment();
  let depth = 0;
  let tokens = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, maxIndent))}`;
  for (const [match, string, colon] of text.matchAll(token)) {
    if (++tokens > maxTokens) return { content, whole: false };
    if (colon) content.append(h("span", { class: "json-name" }, string), ": ");
    else if (string) content.append(h("span", { class: "json-string" }, string));
    else if (match === "{" || match === "[") content.append(match + (depth++, newline()));
    else if (match === "}" || match === "]") content.append((depth--, newline()) + match);
    else if (match === ",") content.append(match + newline());
    else content.append(h("span", { class: /^[-\d]/.test(match) ? "json-number" : "json-word" }, match));
  }
  return { content, whole: true };
}
