// The three views, and the way between them: the overview, a group's conversations, and one conversation.
// The address says which is shown, so the browser's own buttons and bookmarks work.

import { dayCard } from "./days.js";
import { amount, byId, data, html } from "./elements.js";
import { addressOf, conversationList, sectionCard } from "./tables.js";
import { windowCard } from "./window.js";

const TITLE = document.title;
const conversations = (data.conversations?.rows ?? []).map((line, place) => ({ ...line, link: { place } }));
const conversationHeadings = data.conversations?.headings ?? [];

function drawOverview() {
  const cardsOf = (/** @type {(Section | null)[]} */ sections) => sections.filter((it) => it !== null).map(sectionCard);
  const limits = cardsOf([data.limits]);
  for (const card of limits) card.classList.add("wide");
  if (data.days.length > 0) byId("upper").append(dayCard("Cost by day", data.days));
  byId("upper").append(...limits, ...cardsOf(data.ways_in));

  const lower = byId("lower");
  if (data.conversations) lower.append(conversationList(data.conversations.title, conversationHeadings, conversations));
  lower.append(...cardsOf(data.findings), ...cardsOf(data.savings));
  if (data.days_through_proxy.length > 0)
    lower.append(dayCard("Cost by day, through the proxy", data.days_through_proxy));
  lower.append(...cardsOf([data.places]));
}

/**
 * @param {string} kind
 * @param {string} name
 * @param {string} cost
 * @param {string} meaning
 */
function lead(kind, name, cost, meaning) {
  return html(
    "div",
    {},
    html("h1", { tabindex: -1 }, html("span", { class: "kind" }, kind), " ", name),
    html("p", {}, html("strong", { class: "total" }, ...amount(cost)), " ", html("span", {}, meaning)),
  );
}

/** @param {Group} group */
function groupView({ kind, name, cost, members, costs }) {
  const lines = members.map((place, rank) => ({
    ...conversations[place],
    cells: [...conversations[place].cells, costs[rank]],
  }));
  const meaning =
    members.length === 1 ? "in 1 conversation" : `in ${members.length.toLocaleString("en-US")} conversations`;
  const list = conversationList(
    "Its conversations, by their part of it",
    [...conversationHeadings, ">Its part"],
    lines,
  );
  return [lead(kind, name, cost, meaning), html("div", { class: "cards" }, list)];
}

/**
 * @param {number} place
 * @returns {Promise<Packed>}
 */
async function unpack(place) {
  const bytes = Uint8Array.from(atob(data.packs[Math.floor(place / data.pack_size)]), (letter) => letter.charCodeAt(0));
  const pack = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return pack[place % data.pack_size];
}

/** @param {Packed} conversation */
function remedies({ advice, note_on_advice }) {
  const card = (/** @type {AdviceWords} */ { title, change, how, text, assumes }) =>
    html(
      "div",
      { class: "card remedy" },
      html("h3", {}, title),
      html("p", {}, html("strong", { class: "change" }, change)),
      html("p", { class: "note how" }, how),
      html("code", {}, ...text.split(/( )/).map((piece) => (piece === " " ? piece : html("span", {}, piece)))),
      html("p", { class: "note" }, assumes),
    );
  return html(
    "section",
    { class: "wide advice" },
    html("h2", {}, "What would have helped"),
    html("div", { class: "remedies" }, ...advice.map(card)),
    html("p", { class: "note" }, note_on_advice),
  );
}

/** @param {Packed} conversation */
function conversationView(conversation) {
  const { title, cost, cost_is_for, facts, caveats, contents, events, parent, chart } = conversation;
  const parentsAddress = parent === null ? null : addressOf({ conversation: parent });
  const cards = [...contents.slice(0, 2), ...events, ...contents.slice(2)].map(sectionCard);
  return [
    lead(parent === null ? "Conversation" : "Sub-agent", title, cost, cost_is_for),
    html(
      "div",
      { class: "small-print" },
      ...facts.map((fact) => html("p", {}, fact)),
      html("p", { class: "note" }, data.prices_note),
      parentsAddress && html("p", {}, html("a", { href: parentsAddress }, "Go to the conversation that started it")),
      ...caveats.map((caveat) => html("p", { class: "caveat" }, caveat)),
    ),
    html(
      "div",
      { class: "cards" },
      chart.requests.length > 0 ? windowCard(chart) : null,
      ...cards,
      remedies(conversation),
    ),
  ];
}

/** Where the reader was in the overview, to go back to. */
let left = { scroll: 0, focus: /** @type {Element | null} */ (null) };

async function showAddress() {
  const address = location.hash;
  const [, view, number] = /^#(group|conversation)\/(\d+)$/.exec(address) ?? [];
  const place = Number(number);
  let content = null;
  if (view === "group" && place < data.groups.length) content = groupView(data.groups[place]);
  if (view === "conversation" && place < conversations.length) content = conversationView(await unpack(place));
  if (address !== location.hash) return;

  const overview = byId("overview");
  const inner = byId("inner");
  if (content && !overview.hidden) left = { scroll: scrollY, focus: document.activeElement };
  const isReturning = overview.hidden && !content;
  overview.hidden = content !== null;
  inner.hidden = content === null;
  inner.replaceChildren(
    ...(content ? [html("nav", {}, html("a", { href: "#overview" }, "‹ Overview")), ...content] : []),
  );
  const heading = inner.querySelector("h1");
  document.title = heading?.textContent ?? TITLE;
  if (heading) {
    scrollTo(0, 0);
    heading.focus({ preventScroll: true });
  } else if (isReturning) {
    scrollTo(0, left.scroll);
    if (left.focus instanceof HTMLElement) left.focus.focus({ preventScroll: true });
  }
}

history.scrollRestoration = "manual";
drawOverview();
addEventListener("hashchange", showAddress);
await showAddress();
