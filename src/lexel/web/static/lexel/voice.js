// Speaking a question and hearing the reply, through the server's own audio routes.

import { reasonIn, warn } from "./alert.js";
import { ask } from "./chat.js";

const MAX_RECORDING_MS = 120_000;

const composer = document.getElementById("composer");
const recordButton = document.getElementById("record");
const speakButton = document.getElementById("speak");

const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

async function post(url, options) {
  const response = await fetch(url, { method: "POST", ...options });
  if (!response.ok) throw new Error(reasonIn(await response.text()));
  return response;
}

// Hearing. A sentence is synthesized while the one before it plays.

let speech = newSpeech();

function newSpeech() {
  return { hush: new AbortController(), fetched: Promise.resolve(), played: Promise.resolve() };
}

function hush() {
  speech.hush.abort();
  speech = newSpeech();
}

async function synthesize(input, signal) {
  const body = JSON.stringify({ input, response_format: "wav" });
  const headers = { "Content-Type": "application/json" };
  return (await post("/v1/audio/speech", { body, headers, signal })).blob();
}

async function play(sound, signal) {
  signal.throwIfAborted();
  const audio = new Audio(URL.createObjectURL(sound));
  signal.addEventListener("abort", () => audio.pause());
  try {
    await audio.play();
    await new Promise((resolve) => (audio.onpause = audio.onerror = resolve));
  } finally {
    URL.revokeObjectURL(audio.src);
  }
}

function say(sentence) {
  const { signal } = speech.hush;
  const sound = speech.fetched.then(() => synthesize(sentence, signal));
  speech.fetched = sound.catch(() => {});
  speech.played = speech.played
    .then(async () => play(await sound, signal))
    .catch((error) => signal.aborted || warn(`cannot speak: ${error.message}`));
}

document.addEventListener("htmx:sseBeforeMessage", (event) => {
  if (event.detail.type !== "sentence") return;
  event.preventDefault(); // it is text to speak, not HTML to show
  const stopping = event.target.closest(".reply").classList.contains("hushed");
  if (isPressed(speakButton) && !stopping) say(JSON.parse(event.detail.data));
});

// A new question, another try and Stop all end what is being said.
document.addEventListener("htmx:beforeRequest", () => {
  document.querySelector(".reply:has(.writing)")?.classList.add("hushed");
  hush();
});

speakButton.addEventListener("click", () => {
  press(speakButton, !isPressed(speakButton));
  hush();
});

// Speaking.

let recorder;

async function record() {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or HTTPS");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
  const chunks = [];
  recorder = new MediaRecorder(microphone);
  recorder.ondataavailable = ({ data }) => chunks.push(data);
  recorder.start();
  press(recordButton, true);
  const timer = setTimeout(() => recorder.stop(), MAX_RECORDING_MS);
  await new Promise((resolve) => (recorder.onstop = resolve));
  clearTimeout(timer);
  microphone.getTracks().forEach((track) => track.stop());
  press(recordButton, false);
  return new Blob(chunks, { type: recorder.mimeType });
}

async function transcribe(recording) {
  const body = new FormData();
  body.append("file", recording, "question");
  const { text } = await (await post("/v1/audio/transcriptions", { body })).json();
  if (!text.trim()) throw new Error("no speech was heard");
  return text;
}

let listening = false;

recordButton.addEventListener("click", async () => {
  if (listening) return recorder?.stop();
  listening = true;
  hush();
  try {
    const heard = await transcribe(await record());
    press(speakButton, true);
    ask(`${composer.question.value} ${heard}`.trim());
  } catch (error) {
    warn(`microphone: ${error.message}`);
  } finally {
    listening = false;
  }
});
