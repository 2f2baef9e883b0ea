// The composer, and keeping the conversation in view and up to date. htmx does the rest.

import { recall, remember, warn } from "./page.js";

const composer = document.getElementById("composer");
const exchanges = document.getElementById("exchanges");
const scroller = document.querySelector(".scroller");
const address = exchanges.getAttribute("hx-get");
const isSaved = () => exchanges.querySelector(".exchange") !== null;

// Each conversation keeps its draft and its mode. A new one starts in the mode last chosen.
function keepDraft(place = location.pathname) {
  remember(`draft ${place}`, composer.question.value);
}

if (composer) {
  composer.question.value = recall(`draft ${location.pathname}`) ?? "";
  composer.mode.value = recall(isSaved() ? `mode ${address}` : "mode") ?? composer.mode.value;
  composer.question.addEventListener("input", () => keepDraft());
  composer.addEventListener("change", ({ target }) => {
    if (target.name === "mode") for (const key of ["mode", `mode ${address}`]) remember(key, target.value);
  });
  composer.question.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
}

export function ask(question) {
  composer.question.value = question;
  keepDraft();
  composer.requestSubmit();
}

// While a reply is being written, the text waits in the box.
composer?.addEventListener("htmx:confirm", (event) => {
  const mustWait = !composer.question.value.trim() || exchanges.querySelector(".writing");
  if (event.target === composer && mustWait) event.preventDefault();
});

// The box is emptied only once the server has saved the question, so a failure loses nothing.
composer?.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt !== composer) return;
  if (detail.xhr.status === 404) keepDraft("/chat");
  if (!detail.successful) return;
  const box = composer.question;
  const sent = detail.requestConfig.parameters.question;
  if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
  if (!detail.requestConfig.parameters.seen) remember("draft /chat", "");
  keepDraft(address);
  following = true;
  follow();
});

exchanges.addEventListener("click", ({ target }) => {
  if (!composer || !target.matches(".suggestions button")) return;
  const draft = composer.question.value;
  ask(target.textContent);
  composer.question.value = draft;
  keepDraft();
});

// Other tabs on this conversation follow what is asked here.
const tabs = new BroadcastChannel(address);
tabs.onmessage = () => htmx.trigger(exchanges, "refresh");
exchanges.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.requestConfig?.verb === "post") tabs.postMessage("changed");
});

exchanges.addEventListener("htmx:sseError", ({ target }) => {
  if (target.querySelector(".writing")) warn("the server cannot be reached");
});
exchanges.addEventListener("htmx:sseOpen", () => warn(""));

function markLeftOut() {
  const first = +[...exchanges.querySelectorAll("[data-seen-from]")].at(-1)?.dataset.seenFrom;
  for (const exchange of exchanges.children) {
    exchange.querySelector(".left-out").hidden = !(+exchange.dataset.id < first);
  }
}

for (const name of ["htmx:afterSwap", "htmx:sseMessage"]) exchanges.addEventListener(name, markLeftOut);
markLeftOut();

// Keep the end of the reply in view, unless the reader has scrolled up.
let following = true;
let lastTop = 0;

function follow() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

scroller.addEventListener("scroll", () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 30;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
});
exchanges.addEventListener("htmx:sseMessage", follow);
follow();
