// What both charts share: axes, and a cursor that a mouse, a finger or the keyboard moves from one item to the next.

import { html, svg } from "./elements.js";

const MARGIN = { left: 46, right: 10, bottom: 24 };
const WIDTH_OF_A_LABEL = 95;

/**
 * @typedef {object} Frame The place of the data in the drawing.
 * @property {(value: number) => number} x
 * @property {(value: number) => number} y
 * @property {number} top
 * @property {number} bottom
 *
 * @typedef {object} Plot
 * @property {string} name
 * @property {number} height
 * @property {number} headroom The space above the axis, for marks.
 * @property {[number, number]} range Of x.
 * @property {number} highest Of y.
 * @property {(most: number) => number[]} xTicks
 * @property {(value: number) => string} xLabel
 * @property {(value: number) => string} yLabel
 * @property {(frame: Frame) => SVGElement[]} draw
 * @property {number[]} stops The x of each item, in order.
 * @property {number} first The item that the cursor starts at.
 * @property {(item: number) => string} show It is told where the cursor is, and returns that in words.
 * @property {(item: number) => void} [open]
 */

/**
 * The smallest of 1, 2, 5, 10, 20 and so on that reaches `least`.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {Plot} plot
 * @param {number} width
 */
function axes(plot, width) {
  const step = roundStep((plot.highest || 1) / 4);
  const steps = Math.max(1, Math.ceil(plot.highest / step));
  const [from, to] = plot.range;
  const right = width - MARGIN.right;
  const bottom = plot.height - MARGIN.bottom;
  /** @type {Frame} */
  const frame = {
    x: (value) => MARGIN.left + ((right - MARGIN.left) * (value - from)) / (to - from),
    y: (value) => bottom - ((bottom - plot.headroom) * value) / (steps * step),
    top: plot.headroom,
    bottom,
  };
  const marks = svg("g", { class: "axes" });
  // Where nothing has a height, a scale would suggest that it is nothing.
  for (let count = 0; count <= (plot.highest > 0 ? steps : 0); count++) {
    const y = frame.y(count * step);
    marks.append(svg("path", { d: `M${MARGIN.left} ${y}H${right}` }));
    const label = plot.highest > 0 ? plot.yLabel(count * step) : "";
    marks.append(svg("text", { class: "y", x: MARGIN.left - 6, y: y + 4, "text-anchor": "end" }, label));
  }
  for (const tick of plot.xTicks(Math.max(2, Math.floor((right - MARGIN.left) / WIDTH_OF_A_LABEL)))) {
    const label = plot.xLabel(tick);
    const x = frame.x(tick);
    // A label at the edge moves inwards. Its characters are about 7 pixels wide.
    const middle = Math.min(x, width - 3.5 * label.length);
    marks.append(svg("path", { d: `M${x} ${bottom}v5` }));
    marks.append(svg("text", { class: "x", x: middle, y: bottom + 18, "text-anchor": "middle" }, label));
  }
  return { frame, marks };
}

/**
 * The chart, and two buttons that move its cursor. A finger cannot hit a strip of two pixels, so a touch takes the
 * nearest item, and the buttons go on from there.
 * @param {Plot} plot
 */
export function interactive(plot) {
  const last = plot.stops.length - 1;
  const chart = html("div", {
    class: "plot",
    role: "slider",
    tabindex: 0,
    "aria-label": plot.name,
    "aria-valuemin": 0,
    "aria-valuemax": last,
  });
  const cursor = svg("path", { class: "cursor" });
  let item = plot.first;
  let width = 0;
  /** @type {Frame} */
  let frame;

  const moveTo = (/** @type {number} */ wanted) => {
    item = Math.max(0, Math.min(last, wanted));
    cursor.setAttribute("d", `M${frame.x(plot.stops[item])} ${frame.top}V${frame.bottom}`);
    chart.setAttribute("aria-valuenow", String(item));
    chart.setAttribute("aria-valuetext", plot.show(item));
  };
  const redraw = (/** @type {number} */ newWidth) => {
    width = newWidth;
    const drawn = axes(plot, width);
    frame = drawn.frame;
    const picture = svg("svg", { viewBox: `0 0 ${width} ${plot.height}`, "aria-hidden": "true" }, drawn.marks);
    for (const mark of [...plot.draw(frame), cursor]) picture.append(mark);
    chart.replaceChildren(picture);
    moveTo(item);
  };
  const nearest = (/** @type {PointerEvent} */ event) => {
    const x = event.clientX - chart.getBoundingClientRect().left;
    const distances = plot.stops.map((stop) => Math.abs(frame.x(stop) - x));
    return distances.reduce((best, distance, index) => (distance < distances[best] ? index : best), 0);
  };

  chart.addEventListener("pointerdown", (event) => moveTo(nearest(event)));
  chart.addEventListener("pointermove", (event) => moveTo(nearest(event)));
  chart.addEventListener("click", (event) => {
    // A finger has had no chance to see what it points at.
    if (event.pointerType === "mouse") plot.open?.(item);
  });
  chart.addEventListener("keydown", (event) => {
    /** @type {Record<string, number>} */
    const targets = {
      ArrowLeft: item - 1,
      ArrowRight: item + 1,
      PageDown: item - 10,
      PageUp: item + 10,
      Home: 0,
      End: last,
    };
    if (event.key === "Enter") plot.open?.(item);
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    moveTo(targets[event.key]);
  });
  redraw(720);
  new ResizeObserver(() => {
    if (chart.clientWidth > 0 && chart.clientWidth !== width)
      requestAnimationFrame(() => redraw(chart.clientWidth || width));
  }).observe(chart);

  const stepper = (/** @type {string} */ sign, /** @type {string} */ name, /** @type {number} */ step) => {
    const button = html("button", { type: "button", class: "step", "aria-label": name }, sign);
    button.addEventListener("click", () => moveTo(item + step));
    return button;
  };
  return {
    chart,
    steppers: html("span", { class: "steppers" }, stepper("‹", "Earlier", -1), stepper("›", "Later", 1)),
  };
}
