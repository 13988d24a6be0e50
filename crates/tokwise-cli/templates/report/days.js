// Cost by day, to the scale of time.

import { html, svg } from "./elements.js";
import { interactive } from "./plot.js";

const MILLISECONDS_A_DAY = 86_400_000;
const NARROWEST_BAR = 3;
const WIDEST_BAR = 44;

/** @param {Day} day */
function numberOf(day) {
  return Date.parse(day.date) / MILLISECONDS_A_DAY;
}

/** @param {Day} day */
function nameOf(day) {
  const weekday = new Date(day.date).toLocaleDateString("en-US", { weekday: "short", timeZone: "UTC" });
  return `${weekday} ${day.date}`;
}

/** @param {Day} day */
function linkTo(day) {
  return day.group === null ? html("b", {}, nameOf(day)) : html("a", { href: `#group/${day.group}` }, nameOf(day));
}

/** @param {number} usd */
function dollarLabel(usd) {
  return `$${usd.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 })}`;
}

/**
 * A bar for what has a price, and a hollow diamond above it where some of the day has none.
 * @param {Day} day
 * @param {import("./plot.js").Frame} frame
 * @param {boolean} isDearest
 */
function marksOf(day, frame, isDearest) {
  const x = frame.x(numberOf(day));
  const width = Math.min(WIDEST_BAR, Math.max(NARROWEST_BAR, 0.8 * (frame.x(1) - frame.x(0))));
  const top = day.usd === null ? frame.bottom : Math.min(frame.y(day.usd), frame.bottom - 1);
  const place = { x: x - width / 2, y: top, width, height: frame.bottom - top };
  const bar = svg("rect", { class: isDearest ? "day dearest" : "day", rx: Math.min(3, width / 4), ...place });
  const diamond = svg("path", { class: "unpriced", d: `M${x} ${top - 12}l5 5l-5 5l-5-5z` });
  return [...(day.usd === null ? [] : [bar]), ...(day.has_unpriced ? [diamond] : [])];
}

/**
 * @param {string} title
 * @param {Day[]} days In order.
 */
export function dayCard(title, days) {
  const dearest = days.reduce((best, day) => ((day.usd ?? -1) > (best.usd ?? -1) ? day : best));
  const stops = days.map(numberOf);
  const from = stops[0];
  const to = stops[stops.length - 1];
  const margin = Math.max(0.5, (to - from) / 100);
  const reading = html("span", { class: "reading" });
  const { chart, steppers } = interactive({
    name: title,
    height: 200,
    headroom: 14,
    range: [from - margin, to + margin],
    highest: dearest.usd ?? 0,
    xTicks: (most) => {
      const step = Math.max(1, Math.ceil((to - from) / (most - 1)));
      return Array.from({ length: Math.floor((to - from) / step) + 1 }, (_, count) => from + count * step);
    },
    xLabel: (number) => new Date(number * MILLISECONDS_A_DAY).toISOString().slice(0, 10),
    yLabel: dollarLabel,
    draw: (frame) => days.flatMap((day) => marksOf(day, frame, day === dearest)),
    stops,
    first: days.indexOf(dearest),
    show: (item) => {
      const day = days[item];
      reading.replaceChildren(linkTo(day), ": ", html("b", {}, day.cost), ` for ${day.extent}`);
      return reading.textContent;
    },
    open: (item) => {
      if (days[item].group !== null) location.hash = `#group/${days[item].group}`;
    },
  });
  const hasUnpriced = days.some((day) => day.has_unpriced);
  const label = hasUnpriced ? "Dearest by what has a price: " : "Dearest: ";
  const verdict = html("p", { class: "verdict" }, label, linkTo(dearest), ", ", html("b", {}, dearest.cost));
  const key = html("p", { class: "note" }, "◇ marks a day with requests that have no price. Its true cost is higher.");
  return html(
    "section",
    { class: "card wide days" },
    html("div", { class: "heading" }, html("h2", {}, title), dearest.usd === null ? null : verdict),
    chart,
    html("p", { class: "readout" }, steppers, reading),
    hasUnpriced ? key : null,
  );
}
