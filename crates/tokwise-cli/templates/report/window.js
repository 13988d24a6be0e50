// What a conversation's window held, request by request.

import { data, grouped, html, svg } from "./elements.js";
import { interactive, roundStep } from "./plot.js";

/** The marks of misses that would cover each other take turns in so many rows. */
const LANES = 3;
const MARK = 11;

/** @param {number[]} numbers */
function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

/**
 * @param {Chart} chart
 * @param {import("./plot.js").Frame} frame
 */
function areas({ requests, layers }, frame) {
  // Each sample holds until halfway to the next, so that a single request has a width too.
  const edges = requests.map((request, item) => (item === 0 ? request - 0.5 : (requests[item - 1] + request) / 2));
  edges.push(requests[requests.length - 1] + 0.5);
  const area = (/** @type {number} */ layer) => {
    const steps = layers.map(
      (tokens, item) => `V${frame.y(sum(tokens.slice(0, layer + 1)))}H${frame.x(edges[item + 1])}`,
    );
    return svg("path", {
      class: `layer-${layer}`,
      d: `M${frame.x(edges[0])} ${frame.bottom}${steps.join("")}V${frame.bottom}z`,
    });
  };
  // The lower layers are painted over the higher ones.
  return data.layers.map((_, layer) => area(layer)).reverse();
}

/**
 * @param {Chart} chart
 * @param {import("./plot.js").Frame} frame
 */
function events({ misses, compactions }, frame) {
  const ends = Array(LANES).fill(Number.NEGATIVE_INFINITY);
  const miss = (/** @type {number} */ request) => {
    const x = frame.x(request);
    const free = ends.findIndex((end) => end + MARK <= x);
    const lane = free >= 0 ? free : ends.indexOf(Math.min(...ends));
    ends[lane] = x;
    const tip = frame.top - 2 - lane * MARK;
    return svg("path", { class: "miss", d: `M${x} ${tip}l${-MARK / 2 + 1} ${2 - MARK}h${MARK - 2}zV${frame.bottom}` });
  };
  const compaction = (/** @type {number} */ request) =>
    svg("path", { class: "compaction", d: `M${frame.x(request - 0.5)} ${frame.top}V${frame.bottom}` });
  return [...compactions.map(compaction), ...misses.map(miss)];
}

/** @param {Chart} chart */
export function windowCard(chart) {
  const { requests, layers, misses, compactions } = chart;
  const count = requests[requests.length - 1];
  const peak = layers.reduce((most, tokens) => Math.max(most, sum(tokens)), 0);
  // A limit far above the conversation would press it flat.
  const limit = chart.window !== null && chart.window < 1.5 * peak ? chart.window : null;
  const reading = html("span", { class: "reading" });
  const amounts = data.layers.map(() => html("b"));

  const plot = interactive({
    name: "The window, request by request",
    height: 280,
    headroom: misses.length > 0 ? LANES * MARK + 2 : 14,
    range: [0.5, count + 0.5],
    highest: Math.max(peak, limit ?? 0),
    xTicks: (most) => {
      const step = roundStep(Math.max(1, count / most));
      const multiples = Array.from({ length: Math.floor(count / step) }, (_, times) => (times + 1) * step);
      return step === 1 ? multiples : [1, ...multiples];
    },
    xLabel: grouped,
    yLabel: (tokens) => tokens.toLocaleString("en-US", { notation: "compact" }),
    draw: (frame) => {
      const line =
        limit && svg("path", { class: "limit", d: `M${frame.x(0.5)} ${frame.y(limit)}H${frame.x(count + 0.5)}` });
      return [...areas(chart, frame), ...events(chart, frame), ...(line ? [line] : [])];
    },
    stops: requests,
    first: requests.length - 1,
    show: (item) => {
      for (const [layer, tokens] of layers[item].entries()) amounts[layer].textContent = `~${grouped(tokens)}`;
      const missed = misses.includes(requests[item]) ? ", a cache miss" : "";
      const size = html("b", {}, `${grouped(sum(layers[item]))} tokens`);
      reading.replaceChildren(`Request ${grouped(requests[item])} of ${grouped(count)}: `, size, missed);
      return reading.textContent;
    },
  });

  const entries = data.layers.flatMap((name, layer) => {
    const entry = html(
      "li",
      {},
      html("i", { class: `swatch layer-${layer}` }),
      html("span", {}, name),
      " ",
      amounts[layer],
    );
    return layers.some((tokens) => tokens[layer] > 0) ? [entry] : [];
  });
  const keys = [
    "Tokens, by request.",
    misses.length > 0 && "▼ marks a cache miss.",
    compactions.length > 0 && "A dashed line marks a compaction or rewind.",
    limit && `The dotted line is the window's size, ${grouped(limit)}.`,
  ];
  return html(
    "section",
    { class: "card wide window" },
    html("h2", {}, "The window over time"),
    plot.chart,
    html("p", { class: "readout" }, plot.steppers, reading),
    html("ul", { class: "legend" }, ...entries),
    html("p", { class: "note" }, keys.filter(Boolean).join(" ")),
  );
}
