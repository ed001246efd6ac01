// The address holds the page and what it shows, so links and Back work.

/** @typedef {{page: string, subject: string}} Route */

/** @param {string} page @param {string} subject */
const link = (page, subject) => `#/${page}/${encodeURIComponent(subject).replaceAll("%2F", "/")}`;

/** @param {string} key */
export const keyLink = (key) => link("key", key);

/** @param {string} selector */
export const queryLink = (selector) => link("query", selector);

/** @param {string} name of a key, or of a folder with its slash */
export const entryLink = (name) => (name.endsWith("/") ? queryLink(`${name}**`) : keyLink(name));

/** @returns {Route} */
export function currentRoute() {
  const [, page = "", ...rest] = location.hash.split("/");
  const subject = rest.join("/");
  try {
    return { page, subject: decodeURIComponent(subject) };
  } catch {
    return { page, subject }; // typed with a bare percent sign
  }
}

/**
 * Goes to a link, and loads it anew if it is the current one.
 * @param {string} link
 */
export function go(link) {
  if (location.hash === link) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = link;
}
