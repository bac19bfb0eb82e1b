// What pages cannot do by themselves: values on hover, zooming, scrubbing, keys and the theme.
// Every view has an address, so each of these ends in going to another address. Text is set as text, never as markup.
"use strict";

/** @typedef {{name: string, look: string, peaks: boolean, points: [number, string][]}} ChartSeries */

const REFRESH_MILLIS = 3000;
/** A slow page is fetched again only after this many times as long as it took. */
const REFRESH_BACKOFF = 10;
/** A drag of fewer pixels is a click. */
const DRAG_PIXELS = 6;

/** @type {(millis: number) => string} */
const isoTime = (millis) => new Date(millis - (millis % 1000)).toISOString().replace(".000", "");

/**
 * A time in the page's zone, written as the page writes times.
 * @type {(millis: number) => string}
 */
function clock(millis) {
  const timeZone = document.getElementById("content")?.dataset.zone;
  return new Date(millis).toLocaleString("sv-SE", { timeZone });
}

/**
 * Goes to this page with some parameters changed.
 * @type {(changes: Record<string, string>) => void}
 */
function navigate(changes) {
  const url = new URL(location.href);
  for (const [key, value] of Object.entries(changes)) url.searchParams.set(key, value);
  for (const key of [...url.searchParams.keys()]) {
    if (key === "continue" || key.endsWith(".page")) url.searchParams.delete(key);
  }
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
 * The rows of a chart's tooltip: the values of the point that is nearest to a time, under the time that they are of.
 * @type {(allSeries: ChartSeries[], near: number) => (string | Node)[][]}
 */
function tooltipRows(allSeries, near) {
  const measured = allSeries.filter(({ look }) => !look.startsWith("limit"));
  const times = [...new Set(measured.flatMap(({ points }) => points.map(([time]) => time)))].sort((a, b) => a - b);
  if (times.length === 0) return [];
  const time = times.reduce((best, other) => (Math.abs(other - near) < Math.abs(best - near) ? other : best));
  const before = times[times.indexOf(time) - 1] ?? time;
  /** @type {(heading: string, ofPeaks: boolean) => (string | Node)[][]} */
  const section = (heading, ofPeaks) => {
    const rows = allSeries
      .filter(({ peaks }) => peaks === ofPeaks)
      .map(({ name, look, points }) => {
        const key = document.createElement("span");
        key.className = `key ${look}`;
        const hasEnded = (points.at(-1)?.[0] ?? time) < time;
        return [key, `${name}: ${(hasEnded ? null : points.findLast(([other]) => other <= time)?.[1]) ?? "–"}`];
      });
    return rows.length === 0 ? [] : [[heading], ...rows];
  };
  return [...section(`At ${clock(time)}`, false), ...section(`The highest from ${clock(before)} to ${clock(time)}`, true)];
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
    showTooltip(box.left + position * box.width, y, tooltipRows(allSeries, timeAt(position)));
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
  showTooltip(box.left + fraction * box.width, box.bottom, [[clock(Number(scrub.value))]]);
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

function makeChartsInteractive() {
  for (const figure of document.querySelectorAll("figure.chart")) {
    if (figure instanceof HTMLElement) makeChartInteractive(figure);
  }
}

/**
 * Replaces a part of the page, and keeps what is open, what is scrolled and what has the focus.
 * @type {(old: Element, fresh: Element) => void}
 */
function replaceKeepingState(old, fresh) {
  /** @type {(selector: string) => [Element, Element | undefined][]} */
  const pairs = (selector) => {
    const others = fresh.querySelectorAll(selector);
    return [...old.querySelectorAll(selector)].map((element, index) => [element, others[index]]);
  };
  for (const [details, other] of pairs("details")) other?.toggleAttribute("open", details.hasAttribute("open"));
  const scrolled = pairs(".scroll").map(([element, other]) => ({ other, left: element.scrollLeft }));
  const focused = pairs("a, button, input, select, summary, [tabindex]").find(([element]) => element === document.activeElement);
  old.replaceWith(fresh);
  for (const { other, left } of scrolled) other?.scrollTo({ left });
  const other = focused?.[1];
  if (other instanceof HTMLElement || other instanceof SVGElement) other.focus({ preventScroll: true });
}

/** Whether the reader has typed into a field since the page was loaded. A refresh would lose that. */
let hasTyped = false;
document.addEventListener("input", (event) => (hasTyped ||= !scrubber(event)));

/** What keeps the page from following the log, if anything does. */
function reasonToPause() {
  if (hasTyped) return "while you fill in a form";
  if (getSelection()?.type === "Range") return "while text is selected";
  return document.querySelector("#tip:not([hidden]), select:focus, #scrub:active") ? "while you read or choose" : null;
}

/** @type {(...parts: (string | Node)[]) => void} */
const showStatus = (...parts) => document.querySelector(".when")?.replaceChildren(...parts);

/** Fetches the page again, and shows it. Returns whether to go on doing so. */
async function refresh() {
  if (document.hidden) return true;
  const response = reasonToPause() ? null : await fetch(location.href).catch(() => null);
  if (response?.redirected) {
    const link = Object.assign(document.createElement("a"), { href: location.pathname + location.search, text: "Sign in again" });
    showStatus("Your session has ended. ", link);
    return false;
  }
  const page = new DOMParser().parseFromString(response?.ok ? await response.text() : "", "text/html");
  // The reader may have begun something while the page was fetched.
  const reason = reasonToPause();
  if (reason) showStatus(`Paused ${reason}`);
  else if (!response) showStatus("Out of date: the daemon does not answer");
  else if (!response.ok) showStatus(`Out of date: the daemon answers ${response.status}`);
  else {
    for (const id of ["time", "content"]) {
      const [old, fresh] = [document.getElementById(id), page.getElementById(id)];
      if (old && fresh) replaceKeepingState(old, document.adoptNode(fresh));
    }
    makeChartsInteractive();
  }
  return true;
}

async function followLog() {
  for (let took = 0, goesOn = true; goesOn; ) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(REFRESH_MILLIS, took * REFRESH_BACKOFF)));
    const began = performance.now();
    goesOn = await refresh();
    took = performance.now() - began;
  }
}

/** The field of the time zone suggests the browser's own first. */
function suggestZones() {
  const zones = [Intl.DateTimeFormat().resolvedOptions().timeZone, "UTC", ...Intl.supportedValuesOf("timeZone")];
  const list = Object.assign(document.createElement("datalist"), { id: "zones" });
  list.append(...[...new Set(zones)].map((zone) => new Option("", zone)));
  document.body.append(list);
}

/** On a phone, the menu and the time control begin closed, unless one has a fault to show. */
const narrowScreen = matchMedia("(max-width: 640px)");
function foldHeader() {
  for (const part of document.querySelectorAll(".folds")) {
    part.toggleAttribute("open", !narrowScreen.matches || part.querySelector(".fault") !== null);
  }
}
narrowScreen.addEventListener("change", foldHeader);

/** Whatever gets the focus is scrolled to below the time control, which stays at the top. */
function keepFocusInView() {
  const bar = document.getElementById("time");
  root.style.scrollPaddingTop = bar && getComputedStyle(bar).position === "sticky" ? `${bar.offsetHeight + 8}px` : "";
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
  makeChartsInteractive();
  foldHeader();
  suggestZones();
  new ResizeObserver(keepFocusInView).observe(document.body);
  document.getElementById(sessionStorage.getItem("focus") ?? "")?.focus();
  sessionStorage.removeItem("focus");
  const content = document.getElementById("content");
  // The answer to a form that was posted has an address too.
  if (content?.dataset.address?.includes("posted=")) history.replaceState(null, "", content.dataset.address);
  if (content?.hasAttribute("data-follows")) followLog();
});
