"""Speech to text with faster-whisper, and text to speech with Piper (the `voice` extra)."""

from pathlib import Path

DEFAULT_WHISPER = "openai/whisper-base"
DEFAULT_VOICE = "en_US-ljspeech-medium"


class Listener:
    """Turns speech into text. Safe to share between threads."""

    def __init__(self, model: str | Path = DEFAULT_WHISPER, *, threads: int | None = None) -> None:
        raise NotImplementedError

    def transcribe(self, audio: bytes, *, language: str | None = None) -> str:
        """The words in a file's bytes (WAV, WebM, Ogg, MP3, ...); "" if nobody speaks."""
        raise NotImplementedError


class Speaker:
    """Turns text into speech. Safe to share between threads."""

    sample_rate: int

    def __init__(self, voice: str | Path = DEFAULT_VOICE, *, threads: int | None = None) -> None:
        raise NotImplementedError

    def speak(self, text: str, *, speed: float = 1.0, format: str = "wav") -> bytes:
        """`text` as a sound file: "wav", "mp3", "opus", "aac", "flac", or "pcm" (raw, 24 kHz)."""
        raise NotImplementedError
