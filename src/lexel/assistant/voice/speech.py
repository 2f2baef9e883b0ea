"""Speech to text with faster-whisper, and text to speech with Piper (the `voice` extra)."""

import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lexel._support.extras import require
from lexel._support.files import find
from lexel.assistant.backends.backend import default_threads
from lexel.assistant.model_files import read_object
from lexel.assistant.options import check_number
from lexel.assistant.voice.sentences import MAX_SENTENCE
from lexel.errors import FormatError, InputError, NotFoundError
from lexel.formats.resolver import resolve

DEFAULT_WHISPER = "openai/whisper-base"
DEFAULT_VOICE = "en_US-john-medium"
MAX_SPOKEN_CHARACTERS = 100_000

_WHISPER_RATE = 16_000
_MARGIN_SECONDS = 0.25  # of silence, since a word at the very edge is often misheard
_WHISPER_FILES = ["*config.json", "tokenizer.json", "vocabulary.*"]
_VOICES = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
# Piper's memory grows with the square of a sentence's length, so a long one is cut at a space.
_STRETCH = re.compile(
    rf"(?s).{{1,{MAX_SENTENCE}}}(?:\Z|(?<=[.!?])\s)|.{{1,{MAX_SENTENCE}}}\s|.{{1,{MAX_SENTENCE}}}"
)
_UNSPEAKABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]|\[(?=\[)")  # [[ opens raw phonemes
_PAUSE_SECONDS = 0.15


class Listener:
    """Turns speech into text. Safe to share between threads.

    `model` is a hub id or a folder, in transformers' or faster-whisper's format.
    """

    def __init__(self, model: str | Path = DEFAULT_WHISPER, *, threads: int | None = None) -> None:
        require("voice", "faster_whisper", "safetensors")
        from faster_whisper import WhisperModel

        from lexel.assistant.voice.whisper import converted_files

        folder = resolve(str(model), _WHISPER_FILES, ["model.bin", "model.safetensors"])
        files = None if find(folder, "model.bin") else converted_files(folder)
        try:
            self._model = WhisperModel(
                str(folder),
                files=files,
                device="cpu",  # a GPU's memory is for the language model
                compute_type="int8",
                cpu_threads=threads or default_threads(),
            )
        except (RuntimeError, ValueError) as error:
            raise FormatError(f"{folder}: faster-whisper cannot load it ({error})") from None

    def transcribe(
        self, audio: bytes, *, language: str | None = None, cancel: threading.Event | None = None
    ) -> str:
        """The words in a file's bytes (WAV, WebM, Ogg, MP3, ...); "" if nobody speaks."""
        return transcript_of(self, audio, language, cancel).text


@dataclass(frozen=True)
class Transcript:
    language: str
    duration: float  # in seconds, as are the times of the segments
    segments: list[Any]  # faster-whisper's

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()


def transcript_of(
    listener: Listener,
    audio: bytes,
    language: str | None,
    cancel: threading.Event | None,
) -> Transcript:
    """All that was heard. This is a function so that it is no part of `Listener`'s public names."""
    from lexel.assistant.voice.sound_files import read_samples

    model = listener._model  # noqa: SLF001
    if language is not None and language not in model.supported_languages:
        raise InputError(f'the speech model has no language {language!r}; use a code like "en"')
    samples = read_samples(audio, _WHISPER_RATE)
    duration = len(samples) / _WHISPER_RATE
    if not samples.any():
        return Transcript(language or "", duration, [])
    samples = np.pad(samples, int(_MARGIN_SECONDS * _WHISPER_RATE))
    # Without the voice detector, Whisper hears words in silence.
    segments, found = model.transcribe(samples, language=language, vad_filter=True)

    def moved(seconds: float) -> float:
        return round(min(max(seconds - _MARGIN_SECONDS, 0), duration), 3)

    heard = [replace(s, start=moved(s.start), end=moved(s.end)) for s in _until(cancel, segments)]
    return Transcript(found.language, duration, heard)


class Speaker:
    """Turns text into speech. Safe to share between threads.

    `voice` is the name of a Piper voice, or the path of its `.onnx` file.
    """

    def __init__(self, voice: str | Path = DEFAULT_VOICE, *, threads: int | None = None) -> None:
        require("voice", "piper", "av")
        import onnxruntime
        from piper import PiperConfig, PiperVoice

        path = _find_voice(voice)
        config = read_object(path.with_name(f"{path.name}.json"))
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads or default_threads()
        # Threads that spin between sentences would take the cores from the language model.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
            self._voice = PiperVoice(session, PiperConfig.from_dict(config))
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise FormatError(f"{path}: not a Piper voice ({error})") from None
        self._rate: int = self._voice.config.sample_rate

    def speak(
        self,
        text: str,
        *,
        speed: float = 1.0,
        format: str = "wav",
        cancel: threading.Event | None = None,
    ) -> bytes:
        """`text` as a sound file: "wav", "mp3", "opus", "aac", "flac", or "pcm" (raw, 24 kHz)."""
        from piper import SynthesisConfig

        from lexel.assistant.voice.sound_files import FORMATS, write_samples

        check_number("speed", speed, float, 0.25, 4)
        if format not in FORMATS:
            raise InputError(f"the format is {format!r}; it must be one of {', '.join(FORMATS)}")
        if len(text) > MAX_SPOKEN_CHARACTERS:
            raise InputError(f"at most {MAX_SPOKEN_CHARACTERS:,} characters are spoken at once")
        settings = SynthesisConfig(length_scale=self._voice.config.length_scale / speed)
        pause = np.zeros(round(_PAUSE_SECONDS * self._rate / speed), np.float32)
        parts = []
        for stretch in _STRETCH.findall(_UNSPEAKABLE.sub(" ", text)):
            for sentence in _until(cancel, self._voice.synthesize(stretch, settings)):
                parts += [sentence.audio_float_array, pause]
        return write_samples(np.concatenate(parts or [pause]), self._rate, format)


def _until(cancel: threading.Event | None, results: Iterable[Any]) -> Iterator[Any]:
    """Stop at `cancel`. Both libraries compute each result on demand, so this stops their work."""
    rest = iter(results)
    while not (cancel and cancel.is_set()) and (result := next(rest, None)) is not None:
        yield result


def _find_voice(voice: str | Path) -> Path:
    if isinstance(voice, str) and (match := _VOICE_NAME.fullmatch(voice)):
        locale, language, speaker, quality = match.groups()
        name = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx"
        return resolve(_VOICES, [f"{name}.json"], [name]) / name
    if not Path(voice).is_file():
        raise NotFoundError(f"{voice} is not a file, nor a voice's name like {DEFAULT_VOICE}")
    return Path(voice)
