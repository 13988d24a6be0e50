// Tables, and the list of conversations.

import { amount, data, grouped, html } from "./elements.js";

/** A narrow screen shows the last of these beside a row's name, and the other figures below. */
const MAIN_HEADINGS = ["Used", "Cost", "Price", "Its part", "Tokens saved", "Net saving"];
/** A table with more columns takes the page's whole width. */
const MOST_NARROW_COLUMNS = 4;
const FIRST_CONVERSATIONS = 15;
const MORE_CONVERSATIONS = 200;

/** @type {Map<string, number>} */
const placeOfId = new Map();
for (const [place, { link }] of (data.conversations?.rows ?? []).entries()) {
  if (link && "conversation" in link && !placeOfId.has(link.conversation)) placeOfId.set(link.conversation, place);
}

/** @param {Link | undefined} link */
export function addressOf(link) {
  if (!link) return null;
  if ("group" in link) return `#group/${link.group}`;
  const place = "place" in link ? link.place : placeOfId.get(link.conversation);
  return place === undefined ? null : `#conversation/${place}`;
}

/**
 * @param {Line} line
 * @param {string[]} headings
 * @param {Node} [control] It stands in the place of the row's name.
 */
function row(line, headings, control) {
  const labels = headings.map((heading) => heading.replace(/^>/, ""));
  const main = labels.findLastIndex((label) => MAIN_HEADINGS.includes(label));
  const address = addressOf(line.link);
  const [name, ...others] = line.cells;
  const bar = line.bar === undefined ? null : html("i", { class: "bar", style: `width:${100 * line.bar}%` });
  // Where the headings are hidden, a bare number would not say what it counts.
  const label = /^\d+(,|$)/.test(name) ? { "data-label": labels[0] } : null;
  const head = html(
    "th",
    { scope: "row", ...label },
    control ?? (address ? html("a", { href: address }, name) : name),
    bar,
  );
  const cells = others.map((text, index) => {
    const column = index + 1;
    const classes = [
      headings[column].startsWith(">") && "figure",
      column === main && "main",
      column === others.length && line.tone,
    ];
    return html("td", { class: classes.filter(Boolean).join(" "), "data-label": labels[column] }, ...amount(text));
  });
  return html("tr", name === "Total" && !address ? { class: "sum" } : {}, head, ...cells);
}

/**
 * @param {string[]} headings
 * @param {HTMLElement} body
 */
function table(headings, body) {
  const heading = (/** @type {string} */ text) =>
    html("th", { scope: "col", class: text.startsWith(">") ? "figure" : "" }, text.replace(/^>/, ""));
  const isLong = headings.length > 3;
  return html(
    "table",
    isLong ? { class: "long" } : {},
    html("thead", {}, html("tr", {}, ...headings.map(heading))),
    body,
  );
}

/**
 * Adds rows, and moves the focus to the first of them, since the button that asked for them is gone.
 * @param {HTMLElement} body
 * @param {HTMLElement[]} rows
 */
function reveal(body, rows) {
  for (const each of rows) body.append(each);
  const first = rows[0].querySelector("a") ?? rows[0];
  if (first === rows[0]) first.tabIndex = -1;
  first.focus();
}

/** @param {Section} section */
export function sectionCard({ title, headings, rows, rest, notes }) {
  const draw = (/** @type {Line} */ line) => row(line, headings);
  const body = html("tbody", {}, ...rows.slice(0, rest?.after).map(draw));
  if (rest) {
    const button = html("button", { type: "button", class: "more" }, rest.line.cells[0]);
    const restRow = row(rest.line, headings, button);
    button.addEventListener("click", () => {
      restRow.remove();
      reveal(body, rows.slice(rest.after).map(draw));
    });
    body.append(restRow);
  }
  return html(
    "section",
    { class: headings.length > MOST_NARROW_COLUMNS ? "card wide" : "card" },
    html("h2", {}, title),
    table(headings, body),
    ...notes.map((note) => html("p", { class: "note" }, note)),
  );
}

/**
 * A list of any length that can be searched. Only the rows that are asked for are drawn.
 * @param {string} title
 * @param {string[]} headings
 * @param {Line[]} lines
 */
export function conversationList(title, headings, lines) {
  const body = html("tbody");
  const search = html("input", { type: "search", placeholder: "Project, date, agent or id", "aria-label": "Search" });
  const count = html("span", { class: "note", role: "status" });
  const more = html("button", { type: "button", class: "more" }, "Show more");
  let found = lines;

  const next = (/** @type {number} */ most) =>
    found.slice(body.children.length, body.children.length + most).map((line) => row(line, headings));
  const sayCount = () => {
    count.textContent = `${grouped(body.children.length)} of ${grouped(found.length)}`;
    more.hidden = body.children.length === found.length;
  };
  const startOver = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    found = lines.filter((line) => words.every((word) => line.cells.join(" ").toLowerCase().includes(word)));
    body.replaceChildren();
    body.append(...next(FIRST_CONVERSATIONS));
    sayCount();
  };
  search.addEventListener("input", startOver);
  more.addEventListener("click", () => {
    reveal(body, next(MORE_CONVERSATIONS));
    sayCount();
  });
  startOver();
  return html(
    "section",
    { class: "card wide conversations" },
    html("div", { class: "heading" }, html("h2", {}, title), lines.length > FIRST_CONVERSATIONS ? search : null),
    table(headings, body),
    html("p", {}, count, " ", more),
  );
}
