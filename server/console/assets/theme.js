// Light or dark: the system's choice, until the user makes one.

const storageKey = "varve-theme";
const page = document.documentElement;

export function restoreTheme() {
  try {
    page.style.colorScheme = localStorage.getItem(storageKey) ?? "";
  } catch {
    // A browser that blocks storage follows the system.
  }
}

export function toggleTheme() {
  const current = page.style.colorScheme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  page.style.colorScheme = current === "dark" ? "light" : "dark";
  try {
    localStorage.setItem(storageKey, page.style.colorScheme);
  } catch {
    // The choice then lasts as long as the tab.
  }
}
