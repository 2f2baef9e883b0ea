// Speaking a question and hearing the reply, through the server's own audio routes.

import { ask } from "./chat.js";
import { post, recall, remember, warn } from "./page.js";

const MAX_RECORDING_MS = 120_000;
const LOADING = "Loading the voice…";

const composer = document.getElementById("composer");
const recordButton = document.getElementById("record");
const speakButton = document.getElementById("speak");
const status = document.getElementById("voice-status");

const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const press = (button, pressed) => button.setAttribute("aria-pressed", pressed);

press(speakButton, recall("aloud") ?? false);

function setAloud(isAloud) {
  press(speakButton, isAloud);
  remember("aloud", isAloud);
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
  const slow = setTimeout(() => (status.textContent ||= LOADING), 1500);
  try {
    return await (await post("/v1/audio/speech", { body, headers, signal })).blob();
  } finally {
    clearTimeout(slow);
    if (status.textContent === LOADING) status.textContent = "";
  }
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
  if (isPressed(speakButton) && !stopping && !listening) say(JSON.parse(event.detail.data));
});

// A new question, another try, Stop and the microphone all end what is being said, for good.
function hushReply() {
  for (const reply of document.querySelectorAll(".reply")) reply.classList.add("hushed");
  hush();
}

document.addEventListener("htmx:beforeRequest", hushReply);

speakButton.addEventListener("click", () => {
  setAloud(!isPressed(speakButton));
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
  status.textContent = "Listening…";
  const timer = setTimeout(() => recorder.stop(), MAX_RECORDING_MS);
  await new Promise((resolve) => (recorder.onstop = resolve));
  clearTimeout(timer);
  microphone.getTracks().forEach((track) => track.stop());
  press(recordButton, false);
  return new Blob(chunks, { type: recorder.mimeType });
}

async function transcribe(recording) {
  status.textContent = "Transcribing…";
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
  hushReply();
  try {
    const heard = await transcribe(await record());
    setAloud(true);
    ask(`${composer.question.value} ${heard}`.trim());
  } catch (error) {
    warn(`microphone: ${error.message}`, error.link);
  } finally {
    listening = false;
    status.textContent = "";
  }
});
