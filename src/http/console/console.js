// What pages cannot do by themselves: values on hover, zooming, scrubbing, keys and the theme.
// Every view has an address, so each of these ends in going to another address. Text is set as text, never as markup.
"use strict";

/** @typedef {{name: string, look: string, points: [number, string][]}} ChartSeries */

const REFRESH_MILLIS = 10000;
/** A drag of fewer pixels is a click. */
const DRAG_PIXELS = 6;

/** @type {(millis: number) => string} */
const isoTime = (millis) => new Date(millis - (millis % 1000)).toISOString().replace(".000", "");

/**
 * Goes to this page with some parameters changed.
 * @type {(changes: Record<string, string>) => void}
 */
function navigate(changes) {
  const url = new URL(location.href);
  for (const [key, value] of Object.entries(changes)) url.searchParams.set(key, value);
  url.searchParams.delete("continue");
  location.assign(url);
}

/** @type {(x: number, y: number, rows: (string | Node)[][]) => void} */
function showTooltip(x, y, rows) {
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

/**
 * Gives a chart its tooltip, its zoom by dragging, and the click that goes to a moment.
 * @type {(figure: HTMLElement) => void}
 */
function makeChartInteractive(figure) {
  const plot = figure.querySelector("svg");
  const cursor = figure.querySelector(".cursor");
  if (!plot || !cursor) return;
  /** @type {ChartSeries[]} */
  const allSeries = JSON.parse(figure.dataset.lines ?? "[]");
  const from = Number(figure.dataset.from);
  const to = Number(figure.dataset.to);
  /** Where the pointer is, and where a drag began, from 0 to 1. */
  let position = 1;
  /** @type {number | null} */
  let dragStart = null;
  /** @type {(fraction: number) => number} */
  const timeAt = (fraction) => Math.round(from + fraction * (to - from));

  /** @type {(fraction: number, y: number) => void} */
  const moveCursor = (fraction, y) => {
    const box = plot.getBoundingClientRect();
    position = Math.max(0, Math.min(1, fraction));
    cursor.setAttribute("x", String(Math.min(position, dragStart ?? position) * box.width));
    cursor.setAttribute("width", String(Math.max(1, Math.abs(position - (dragStart ?? position)) * box.width)));
    const values = allSeries.map(({ name, look, points }) => {
      const key = document.createElement("span");
      key.className = `key ${look}`;
      return [key, `${name}: ${points.findLast(([time]) => time <= timeAt(position))?.[1] ?? "–"}`];
    });
    showTooltip(box.left + position * box.width, y, [[isoTime(timeAt(position))], ...values]);
  };
  /** @type {(event: PointerEvent) => void} */
  const followPointer = (event) => {
    const box = plot.getBoundingClientRect();
    moveCursor((event.clientX - box.left) / box.width, event.clientY);
  };
  const hideCursor = () => {
    dragStart = null;
    cursor.setAttribute("width", "0");
    showTooltip(0, 0, []);
  };

  plot.addEventListener("pointermove", followPointer);
  plot.addEventListener("pointerdown", (event) => {
    followPointer(event);
    dragStart = event.button === 0 ? position : null;
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointerup", () => {
    if (dragStart === null) return;
    const first = Math.min(dragStart, position);
    const last = Math.max(dragStart, position);
    const dragged = (last - first) * plot.getBoundingClientRect().width >= DRAG_PIXELS;
    if (dragged) navigate({ from: isoTime(timeAt(first)), to: isoTime(timeAt(last) + 999) });
    else navigate({ at: isoTime(timeAt(position)) });
  });
  for (const kind of ["pointerleave", "pointercancel", "blur"]) plot.addEventListener(kind, hideCursor);
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -0.01, ArrowRight: 0.01 }[event.key];
    if (step) moveCursor(position + step, plot.getBoundingClientRect().top);
    if (event.key === "Enter") navigate({ at: isoTime(timeAt(position)) });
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
  const fraction = (Number(scrub.value) - Number(scrub.min)) / (Number(scrub.max) - Number(scrub.min));
  showTooltip(box.left + fraction * box.width, box.bottom, [[isoTime(Math.round(Number(scrub.value)))]]);
});
// Each arrow key is a change, so the page waits for the last.
document.addEventListener("change", (event) => {
  const scrub = scrubber(event);
  if (!scrub) return;
  sessionStorage.setItem("focus", scrub.id);
  pendingScrub = setTimeout(() => navigate({ at: isoTime(Math.round(Number(scrub.value))) }), 300);
});

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.matches("input:not(#scrub), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.getAttribute("data-key") === event.key);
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
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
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
  // The reader may have begun something while the page was fetched.
  if (!isIdle()) return;
  for (const id of ["time", "content"]) document.getElementById(id)?.replaceWith(page.getElementById(id) ?? "");
}

/** A link can carry the token after a `#`, which is never sent, logged or kept in the history. */
function signIn() {
  const form = document.getElementById("login");
  const field = document.querySelector("#login [name=token]");
  if (!(form instanceof HTMLFormElement && field instanceof HTMLInputElement) || location.hash.length < 2) return;
  field.value = decodeURIComponent(location.hash.slice(1));
  history.replaceState(null, "", location.pathname + location.search);
  form.submit();
}

addEventListener("hashchange", signIn);
document.addEventListener("DOMContentLoaded", () => {
  signIn();
  for (const figure of document.querySelectorAll("figure.chart")) {
    if (figure instanceof HTMLElement) makeChartInteractive(figure);
  }
  document.getElementById(sessionStorage.getItem("focus") ?? "")?.focus();
  sessionStorage.removeItem("focus");
  if (document.querySelector("[data-refresh]")) setInterval(refresh, REFRESH_MILLIS);
});
