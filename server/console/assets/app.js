// Puts the console together, and shows the page that the address names.

import { byId, fill } from "./dom.js";
import { showKey } from "./key-view.js";
import { showOverview } from "./overview.js";
import { showQuery } from "./query-view.js";
import { showReplication } from "./replication.js";
import { currentRoute, go, keyLink, queryLink } from "./route.js";
import { listenForShortcuts } from "./shortcuts.js";
import { pollStatus } from "./status.js";
import { restoreTheme, toggleTheme } from "./theme.js";
import { Tree } from "./tree.js";
import { failure, icon } from "./widgets.js";
import { openPut } from "./write.js";

const view = byId("view");
const selector = /** @type {HTMLInputElement} */ (byId("selector"));
const prefix = /** @type {HTMLInputElement} */ (byId("prefix"));
const tree = new Tree(byId("tree"), byId("tree-notice"));
let leaving = new AbortController();
/** The key or folder on show, or "". */
let place = "";

function navigate() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const { page, subject } = currentRoute();
  const isKey = page === "key" && !/[*?]/.test(subject);
  place = isKey ? subject : (/^([^*?]+\/)\*\*$/.exec(subject)?.[1] ?? "");
  tree.select(place);
  selector.value = isKey ? "" : subject;
  document.title = subject ? `${subject} · varve` : "varve";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#/${page}` ? "page" : null;
  }
  view.scrollTop = 0;
  try {
    if (isKey) showKey(view, subject, signal);
    else if (subject) showQuery(view, subject, signal);
    else if (page === "replication") showReplication(view, signal);
    else showOverview(view, signal);
  } catch (error) {
    fill(view, failure(error));
  }
}

byId("selector-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = selector.value.trim();
  if (text) go(/[*?]/.test(text) ? queryLink(text) : keyLink(text));
});
prefix.oninput = () => tree.filter(prefix.value);
prefix.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  byId("tree").focus();
});
byId("put").onclick = () => openPut(place.slice(0, place.lastIndexOf("/") + 1));
byId("theme").onclick = toggleTheme;
byId("theme").append(icon("theme"));
addEventListener("hashchange", navigate);

restoreTheme();
listenForShortcuts();
pollStatus(byId("connection"));
navigate();
