// The keyboard, suggestions and scrolling of the chat page. htmx does the rest.

import { warn } from "./alert.js";

const composer = document.getElementById("composer");
const exchanges = document.getElementById("exchanges");
const scroller = document.querySelector(".scroller");

// While a reply is being written, the text waits in the box.
export function ask(question) {
  composer.question.value = question;
  if (question.trim() && !exchanges.querySelector(".writing")) composer.requestSubmit();
}

composer?.question.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  ask(composer.question.value);
});

// The box is emptied only once the server has saved the question, so a refusal loses nothing.
composer?.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.elt !== composer || !detail.successful) return;
  const box = composer.question;
  const sent = detail.requestConfig.parameters.question;
  if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
  following = true;
  follow();
});

exchanges.addEventListener("click", ({ target }) => {
  if (!composer || !target.matches(".suggestions button")) return;
  const draft = composer.question.value;
  ask(target.textContent);
  composer.question.value = draft;
});

exchanges.addEventListener("htmx:sseError", ({ target }) => {
  if (target.querySelector(".writing")) warn("the server cannot be reached");
});
exchanges.addEventListener("htmx:sseOpen", () => warn(""));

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
