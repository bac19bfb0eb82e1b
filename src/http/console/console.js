// What pages cannot do by themselves: values on hover, zooming, scrubbing, keys and the theme.
// Every view has an address, so all of it only ever goes to another one. Text is set as text, never as markup.
"use strict";

/** @typedef {{name: string, look: string, points: [number, string][]}} Line */

const REFRESH_MILLIS = 10000;
/** A drag of fewer pixels is a click. */
const DRAG_PIXELS = 6;

/** @type {(millis: number) => string} */
const stamp = (millis) => new Date(millis - (millis % 1000)).toISOString().replace(".000", "");

/** @type {(changes: Record<string, string>) => void} */
function go(changes) {
  const url = new URL(location.href);
  for (const [key, value] of Object.entries(changes)) url.searchParams.set(key, value);
  url.searchParams.delete("continue");
  location.assign(url);
}

/** @type {(x: number, y: number, rows: (string | Node)[][]) => void} */
function showTip(x, y, rows) {
  const tip = document.getElementById("tip");
  if (!tip) return;
  tip.replaceChildren(
    ...rows.map((parts) => {
      const row = document.createElement("div");
      row.append(...parts);
      return row;
    }),
  );
  tip.hidden = rows.length === 0;
  tip.style.left = `${Math.max(0, x + tip.offsetWidth + 30 > innerWidth ? x - tip.offsetWidth - 14 : x + 14)}px`;
  tip.style.top = `${Math.max(0, Math.min(y + 14, innerHeight - tip.offsetHeight))}px`;
}

/** @type {(figure: HTMLElement) => void} */
function enliven(figure) {
  const plot = figure.querySelector("svg");
  const cursor = figure.querySelector(".cursor");
  if (!plot || !cursor) return;
  /** @type {Line[]} */
  const lines = JSON.parse(figure.dataset.lines ?? "[]");
  const [from, to] = [Number(figure.dataset.from), Number(figure.dataset.to)];
  /** Where the pointer is, and where a drag began, from 0 to 1. */
  let place = 1;
  /** @type {number | null} */
  let anchor = null;
  /** @type {(part: number) => number} */
  const timeAt = (part) => Math.round(from + part * (to - from));

  /** @type {(part: number, y: number) => void} */
  const point = (part, y) => {
    const box = plot.getBoundingClientRect();
    place = Math.max(0, Math.min(1, part));
    cursor.setAttribute("x", String(Math.min(place, anchor ?? place) * box.width));
    cursor.setAttribute("width", String(Math.max(1, Math.abs(place - (anchor ?? place)) * box.width)));
    const values = lines.map(({ name, look, points }) => {
      const key = document.createElement("span");
      key.className = `key ${look}`;
      return [key, `${name}: ${points.findLast(([time]) => time <= timeAt(place))?.[1] ?? "–"}`];
    });
    showTip(box.left + place * box.width, y, [[stamp(timeAt(place))], ...values]);
  };
  /** @type {(event: PointerEvent) => void} */
  const follow = (event) => {
    const box = plot.getBoundingClientRect();
    point((event.clientX - box.left) / box.width, event.clientY);
  };
  const leave = () => {
    anchor = null;
    cursor.setAttribute("width", "0");
    showTip(0, 0, []);
  };

  plot.addEventListener("pointermove", follow);
  plot.addEventListener("pointerdown", (event) => {
    follow(event);
    anchor = event.button === 0 ? place : null;
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointerup", () => {
    if (anchor === null) return;
    const [first, last] = [Math.min(anchor, place), Math.max(anchor, place)];
    const dragged = (last - first) * plot.getBoundingClientRect().width >= DRAG_PIXELS;
    go(dragged ? { from: stamp(timeAt(first)), to: stamp(timeAt(last) + 999) } : { at: stamp(timeAt(place)) });
  });
  for (const kind of ["pointerleave", "pointercancel", "blur"]) plot.addEventListener(kind, leave);
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -0.01, ArrowRight: 0.01 }[event.key];
    if (step) point(place + step, plot.getBoundingClientRect().top);
    if (event.key === "Enter") go({ at: stamp(timeAt(place)) });
  });
}

/** @type {(event: Event) => HTMLInputElement | null} */
const scrubber = ({ target }) => (target instanceof HTMLInputElement && target.id === "scrub" ? target : null);

let pendingScrub = 0;
document.addEventListener("input", (event) => {
  const scrub = scrubber(event);
  if (!scrub) return;
  clearTimeout(pendingScrub);
  const box = scrub.getBoundingClientRect();
  const part = (Number(scrub.value) - Number(scrub.min)) / (Number(scrub.max) - Number(scrub.min));
  showTip(box.left + part * box.width, box.bottom, [[stamp(Math.round(Number(scrub.value)))]]);
});
// Each arrow key is a change, so the page waits for the last.
document.addEventListener("change", (event) => {
  const scrub = scrubber(event);
  if (!scrub) return;
  sessionStorage.setItem("focus", scrub.id);
  pendingScrub = setTimeout(() => go({ at: stamp(Math.round(Number(scrub.value))) }), 300);
});

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.matches("input:not(#scrub), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((it) => it.getAttribute("data-key") === event.key);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  if (target instanceof HTMLAnchorElement) target.click();
  else target.focus();
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element) || target.id !== "theme") return;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
});

/** The live overview follows the cluster, unless somebody is using it. */
async function refresh() {
  const isIdle = () => !document.hidden && document.activeElement === document.body && getSelection()?.type !== "Range";
  if (!isIdle()) return;
  const response = await fetch(location.href).catch(() => null);
  const page = new DOMParser().parseFromString(response?.ok ? await response.text() : "", "text/html");
  if (!page.getElementById("time")) {
    document.querySelector(".when")?.replaceChildren("Out of date: the daemon does not answer");
    return;
  }
  for (const id of isIdle() ? ["time", "content"] : []) document.getElementById(id)?.replaceWith(page.getElementById(id) ?? "");
}

/** A link can carry the token after a `#`, which is never sent, logged or kept in the history. */
function signIn() {
  const [form, field] = [document.getElementById("login"), document.querySelector("#login [name=token]")];
  if (!(form instanceof HTMLFormElement && field instanceof HTMLInputElement) || location.hash.length < 2) return;
  field.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  form.submit();
}

addEventListener("hashchange", signIn);
document.addEventListener("DOMContentLoaded", () => {
  signIn();
  document.querySelectorAll("figure.chart").forEach((figure) => figure instanceof HTMLElement && enliven(figure));
  document.getElementById(sessionStorage.getItem("focus") ?? "")?.focus();
  sessionStorage.removeItem("focus");
  if (document.querySelector("[data-refresh]")) setInterval(refresh, REFRESH_MILLIS);
});
