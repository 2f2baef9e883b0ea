// The playground. Each pane asks for its own tokens, so a slow tokenizer holds up no other.

import { post, recall, remember, warn } from "./page.js";

const PAUSE_MS = 120;

const form = document.querySelector(".playground form");
const box = form.text;
const limit = +form.dataset.limit;
const controls = [...form.querySelectorAll("select, [type=checkbox]")];
const property = (control) => (control.type === "checkbox" ? "checked" : "value");

// A text box turns every line end into \n, so the text itself is kept apart.
let text = recall(`text ${form.dataset.key}`) ?? box.value;
box.value = text;

for (const control of controls) {
  // The tokenizers are the same in both views.
  const key = control.closest(".pickers") ? control.name : `${control.name} ${form.dataset.key}`;
  const [usual, kept] = [control[property(control)], recall(key)];
  control[property(control)] = kept ?? usual;
  if (control.selectedIndex < 0) control.value = usual;
  control.addEventListener("input", () => remember(key, control[property(control)]));
}

class Pane {
  constructor(name) {
    this.name = name;
    this.section = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    [this.title, this.status, this.result] = this.section.children;
    this.section.ariaLabel = this.title.textContent = name;
  }

  // One request at a time. What is typed meanwhile is asked for after it.
  async update() {
    this.isBehind = true;
    if (this.isAsking) return;
    this.isAsking = true;
    this.section.ariaBusy = "true";
    let fault;
    while (this.isBehind) {
      this.isBehind = false;
      fault = await this.ask().catch((error) => error);
    }
    this.isAsking = false;
    this.section.ariaBusy = "false";
    this.section.classList.toggle("failed", Boolean(fault));
    this.status.textContent = fault ? `Not counted: ${fault.message}` : "";
    if (this.section.isConnected) warn(fault?.link ? fault.message : "", fault?.link);
    showTotals();
  }

  async ask() {
    const body = new Blob([text]);
    if (body.size > limit) throw new Error(tooLarge(body.size));
    const query = new URLSearchParams(new FormData(form));
    query.delete("text");
    query.set("tokenizer", this.name);
    this.result.innerHTML = await (await post(`?${query}`, { body })).text();
    this.section.querySelector("output").value = "";
  }
}

const number = (count) => count.toLocaleString("en");
const tooLarge = (size) => `the text has ${number(size)} bytes, larger than the limit of ${number(limit)}`;

let panes = [];

function update() {
  const names = [form.first.value, form.second.value].filter(Boolean);
  if (names.join("\n") !== panes.map((pane) => pane.name).join("\n")) {
    panes = names.map((name, n) => (panes[n]?.name === name ? panes[n] : new Pane(name)));
    document.getElementById("panes").replaceChildren(...panes.map((pane) => pane.section));
    showTotals();
  }
  for (const pane of panes) pane.update();
}

// On a narrow screen the panes are far apart, so their counts also stand at the top.
function showTotals() {
  const totals = panes.map(({ name, section }) => {
    const count = section.matches(".failed") ? null : section.querySelector(".count");
    const total = Object.assign(document.createElement("span"), { textContent: name.split("/").at(-1) });
    total.prepend(Object.assign(document.createElement("b"), { textContent: count?.textContent ?? "…" }));
    return total;
  });
  document.getElementById("totals").replaceChildren(...totals);
}

let timer;

function setText(changed) {
  text = changed;
  remember(`text ${form.dataset.key}`, text);
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

form.addEventListener("input", ({ target }) => {
  if (target === box) setText(box.value);
  else if (target.type !== "file") update();
});

// As on the command line, a file is UTF-8 unless its BOM says UTF-16, and keeps its line ends.
document.getElementById("file").addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  target.value = "";
  if (!file) return;
  if (file.size > 2 * limit) return warn(`${file.name}: ${tooLarge(file.size)}`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  try {
    const read = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (read.includes("\0")) throw new Error();
    setText((box.value = read));
  } catch {
    warn(`${file.name} is not text; save it as UTF-8`);
  }
});

// A tap or the keyboard names a token, as the mouse does by resting on it.
const area = document.getElementById("panes");
area.addEventListener("click", ({ target }) => target.matches(".token") && target.focus());
area.addEventListener("focusin", ({ target }) => {
  if (target.matches(".token")) target.closest(".pane").querySelector("output").value = target.title;
});
area.addEventListener("keydown", ({ target, key }) => {
  const tokens = [...target.parentElement.querySelectorAll(".token")];
  tokens[tokens.indexOf(target) + { ArrowLeft: -1, ArrowRight: 1 }[key]]?.focus();
});

update();
