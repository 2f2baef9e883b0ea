// The composer, and keeping the conversation in view and up to date. htmx does the rest.

import { recall, remember, warn } from "./page.js";

const composer = document.getElementById("composer");
const exchanges = document.getElementById("exchanges");
const scroller = document.querySelector(".scroller");
const address = exchanges.getAttribute("hx-get");
let openedAt = location.pathname;
const isSaved = () => exchanges.querySelector(".exchange") !== null;

// Each conversation keeps its draft and its mode. A new one starts in the mode last chosen.
function keepDraft() {
  remember(`draft ${location.pathname}`, composer.question.value);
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
function confirmSent(sent) {
  const box = composer.question;
  if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
  remember(`sent ${address}`, null);
  keepDraft();
}

composer?.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt !== composer || (detail.xhr.status && !detail.successful)) return;
  const { question, seen } = detail.requestConfig.parameters;
  remember(`draft ${openedAt}`, ""); // a new chat has now got an address of its own
  openedAt = address;
  if (!detail.successful) {
    // With no response, only the conversation's own page can tell whether it arrived.
    history.replaceState(null, "", address);
    remember(`sent ${address}`, { question, after: +(seen ?? 0) });
    return keepDraft();
  }
  confirmSent(question);
  following = true;
  follow();
});

const unsure = recall(`sent ${address}`);
if (composer && unsure && +exchanges.lastElementChild?.dataset.id > unsure.after) confirmSent(unsure.question);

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
  const { seenFrom, onlyEnd } = [...exchanges.querySelectorAll("[data-seen-from]")].at(-1)?.dataset ?? {};
  for (const exchange of exchanges.children) {
    exchange.querySelector(".left-out").hidden = !(+exchange.dataset.id < +seenFrom);
    exchange.querySelector(".trimmed").hidden = exchange.dataset.id !== seenFrom || onlyEnd === undefined;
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
