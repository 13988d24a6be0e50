// The history is measured when it changes. A keystroke then counts only the draft.

import { History, load } from "tokwise";

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumSignificantDigits: 2 });

/** In the shape of Chat Completions. The AI SDK's messages, or any provider's, would do as well. */
const messages = [{ role: "system", content: "You are a helpful assistant." }];
/** Each has its `name`, its `part` of a message, and for an image its `bytes`. */
let attachments = [];
/** It is undefined while a vocabulary is loading. */
let history;

async function measure() {
  const model = page.model.value;
  history = undefined;
  showNoGauge("Loading…");
  try {
    await load({ model });
  } catch (error) {
    return showNoGauge(`No count: ${error.message}`);
  }
  // The user may have chosen another model meanwhile.
  if (model !== page.model.value) return;
  const files = attachments.filter(({ bytes }) => !bytes).map(({ part }) => part);
  history = new History(files.length > 0 ? [...messages, { role: "user", content: files }] : messages, { model });
  showGauge();
}

function showGauge() {
  if (!history) return;
  const images = attachments.map(({ bytes }) => bytes).filter(Boolean);
  const gauge = history.tryGauge(page.draft.value, images);
  if (!gauge.known) return showNoGauge(`No count: ${gauge.error}`);

  const isOver = gauge.tooManyImages || gauge.tokens > (gauge.room ?? Infinity);
  const price = gauge.price.expectedUsd;
  page.label.value = gauge.label + (isOver ? ": too much for this model" : "");
  page.price.textContent = price === null ? "Price unknown" : `Input: about ${dollars.format(price)}`;
  page.fill.hidden = gauge.window === null;
  page.fill.value = gauge.tokens / (gauge.window ?? Infinity);
  page.send.disabled = isOver;
}

/** A count that is not known is never shown as 0, and stops nobody from sending. */
function showNoGauge(why) {
  page.label.value = why;
  page.price.textContent = "";
  page.fill.hidden = true;
  page.send.disabled = false;
}

async function read(file) {
  const { name, type } = file;
  if (type.startsWith("text/") || type === "application/json") {
    return { name, part: { type: "text", text: await file.text() } };
  }
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((loaded) => reader.addEventListener("loadend", loaded));
  if (!type.startsWith("image/"))
    return { name, part: { type: "file", file: { filename: name, file_data: reader.result } } };
  return { name, part: { type: "image_url", image_url: { url: reader.result } }, bytes: await file.arrayBuffer() };
}

function setAttachments(all) {
  attachments = all;
  const items = all.map((attachment) => {
    const button = Object.assign(document.createElement("button"), {
      type: "button",
      textContent: `${attachment.name} ✕`,
    });
    button.ariaLabel = `Remove ${attachment.name}`;
    button.addEventListener("click", () => setAttachments(attachments.filter((other) => other !== attachment)));
    const item = document.createElement("li");
    item.append(button);
    return item;
  });
  page.attachments.replaceChildren(...items);
  measure();
}

function say(role, text, files = []) {
  const words = text ? [{ type: "text", text }] : [];
  messages.push({ role, content: [...files.map(({ part }) => part), ...words] });
  const shown = [...files.map(({ name }) => `[${name}]`), text].join(" ");
  page.messages.append(Object.assign(document.createElement("li"), { className: role, textContent: shown }));
}

page.draft.addEventListener("input", showGauge);
page.model.addEventListener("change", measure);
page.files.addEventListener("change", async () => {
  const added = await Promise.all([...page.files.files].map(read));
  page.files.value = "";
  setAttachments([...attachments, ...added]);
});
page.composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!page.draft.value && attachments.length === 0) return;
  // A real app sends `messages` here, and keeps a `Report` on the answer for the next `History`.
  say("user", page.draft.value, attachments);
  page.draft.value = "";
  setAttachments([]);
});

say("user", "How full is my context window?");
say("assistant", "The gauge below tells you, with what you are typing and what you attach.");
measure();
