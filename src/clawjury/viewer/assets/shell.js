// What every page has: the theme, keys, and following a job as it runs.
// A classic script, since a browser loads no module from file://.
"use strict";

const POLL_MS = 1500;
const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
/** Runs now, and again whenever a live page has been replaced. */
const onRender = (setUp) => (setUp(), document.addEventListener("render", setUp));
/** The item `by` places from `current`, or the first if there is none. */
const stepFrom = (items, current, by) => items[Math.max(0, Math.min(items.length - 1, items.indexOf(current) + by))];

const stepRow = (by) => stepFrom(all("[data-row]"), document.activeElement, by)?.focus();
/** Each page adds its own. An element with `data-key` needs no entry. */
const keys = { j: () => stepRow(1), k: () => stepRow(-1), u: () => all(".bar nav a").at(-1).click() };

root.classList.toggle("framed", window !== top);
const applyTheme = () => (root.dataset.theme = localStorage.getItem("clawjury-theme") ?? "");

function toggleTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("clawjury-theme", isDark ? "light" : "dark");
  applyTheme();
}

function onKey(event) {
  if (event.key === "Escape") return event.target.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, [type=search]")) return;
  const element = all("[data-key]").find(({ dataset }) => dataset.key === event.key);
  if (!element && !keys[event.key]) return;
  event.preventDefault();
  if (!element) return keys[event.key]();
  element.focus();
  element.click();
}

/** Keeps what the user opened, chose, scrolled to and focused. */
function replaceMain(fresh) {
  const focused = document.activeElement;
  const kept = all("main [id]").map((old) => [old.id, old, old.scrollTop]);
  one("main").replaceWith(fresh);
  const twins = kept.map(([id, ...rest]) => [document.getElementById(id), ...rest]).filter(([twin]) => twin);
  for (const [twin, old] of twins) {
    for (const name of ["open", "checked", "value"]) if (name in old) twin[name] = old[name];
  }
  document.dispatchEvent(new Event("render"));
  for (const [twin, , scrollTop] of twins) twin.scrollTop = scrollTop;
  const link = focused.getAttribute("href");
  const twin = link ? one(`main [href="${CSS.escape(link)}"]`) : document.getElementById(focused.id);
  twin?.focus({ preventScroll: true });
}

async function follow(shown) {
  const say = (text, tone) => Object.assign(one("#live"), { textContent: text, className: tone });
  say("live", "passed");
  for (let last; one("main[data-live]"); ) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden) continue;
    const page = await fetch(location.pathname).then((response) => response.text()).catch(() => "");
    if (page !== last) {
      const fresh = one("main", new DOMParser().parseFromString((last = page), "text/html"));
      fresh ? say("live", "passed") : say("the viewer has stopped", "failed");
      if (fresh && fresh.innerHTML !== shown) {
        shown = fresh.innerHTML;
        replaceMain(fresh);
      }
    }
  }
  say("", "");
}

// Before the deferred scripts, while the page is still as the server sent it.
document.addEventListener("readystatechange", () => one("main[data-live]") && follow(one("main").innerHTML), { once: true });
document.addEventListener("keydown", onKey);
document.addEventListener("click", ({ target }) => target.id === "theme" && toggleTheme());
addEventListener("storage", applyTheme);
applyTheme();
