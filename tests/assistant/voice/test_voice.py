import io
import threading
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexel.assistant import Listener, Sentences, Speaker
from lexel.assistant.voice import sound_files
from lexel.assistant.voice.sentences import MAX_SENTENCE
from lexel.errors import FormatError, InputError, NotFoundError
from tests.assistant.voices import steady_voice

ANSWER = """## Steps
1. Ask **Dr. Lee**, e.g. at [the desk](https://example.org/a). It costs $3.50! Is 2*3 "six?" Yes.
```python
print("Not this. Nor this.")
```
- 你好。See https://example.org.
---
The end"""


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    return Speaker(steady_voice(tmp_path_factory.mktemp("voice")), threads=1)


@pytest.fixture(scope="module")
def listener():
    return Listener("openai/whisper-tiny", threads=1)


def split(pieces):
    sentences = Sentences()
    return [found for piece in pieces for found in sentences.feed(piece)] + sentences.finish()


def seconds(data):
    with wave.open(io.BytesIO(data)) as file:
        return file.getnframes() / file.getframerate()


def test_an_answer_becomes_sentences_without_markup_or_code():
    assert split(ANSWER) == [
        "Steps",
        "1. Ask Dr. Lee, e.g. at the desk.",
        "It costs $3.50!",
        'Is 2 times 3 "six?"',
        "Yes.",
        "你好。",
        "See a link.",
        "The end",
    ]


def test_a_sentence_is_given_as_soon_as_it_ends():
    assert Sentences().feed("It is Paris. It") == ["It is Paris."]
    assert max(map(len, split(["word " * 1000, "x" * 1000]))) == MAX_SENTENCE


@given(st.lists(st.sampled_from(["a", "Dr", "1", ".", "?", '"', " ", "\n", "```", "w" * 150])))
def test_sentences_do_not_depend_on_how_the_text_is_cut(pieces):
    assert split(pieces) == split(["".join(pieces)])


def test_what_is_spoken_is_heard(speaker, listener):
    sound = speaker.speak("The capital of France is Paris.", format="opus")
    assert "paris" in listener.transcribe(sound).lower()
    cancel = threading.Event()
    cancel.set()
    assert listener.transcribe(sound, language="en", cancel=cancel) == ""
    assert seconds(speaker.speak("A long speech. " * 5000, cancel=cancel)) < 0.5


def test_speed_and_nothing_to_say(speaker):
    assert seconds(speaker.speak("Good day.", speed=0.5)) > seconds(
        speaker.speak("Good day.", speed=2)
    )
    assert 0 < seconds(speaker.speak("")) < 0.5
    assert seconds(speaker.speak("a\0\ud800 [[b]]")) > 0.3


@pytest.mark.parametrize("format", sound_files.FORMATS)
def test_each_format_holds_the_same_tone(format):
    tone = np.sin(np.arange(22_050) * 440 * 2 * np.pi / 22_050).astype(np.float32) / 2
    data = sound_files.write_samples(tone, 22_050, format)
    samples = (
        np.frombuffer(data, "<i2") if format == "pcm" else sound_files.read_samples(data, 24_000)
    )
    assert len(samples) == pytest.approx(24_000, rel=0.1)
    assert np.abs(np.fft.rfft(samples, 24_000)).argmax() == 440


def test_silence_and_noise_say_nothing(listener):
    noise = np.random.default_rng(0).normal(0, 0.01, 16_000).astype(np.float32)
    for samples in (noise, noise * 0):
        assert listener.transcribe(sound_files.write_samples(samples, 16_000, "wav")) == ""


@pytest.mark.parametrize("data", [b"", b"RIFF", b"not audio" * 100])
def test_what_is_not_audio_is_refused(listener, data):
    with pytest.raises(FormatError, match="not WAV"):
        listener.transcribe(data)


def test_a_playlist_cannot_open_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.wav").write_bytes(
        sound_files.write_samples(np.ones(800, np.float32), 8000, "wav")
    )
    with pytest.raises(FormatError):
        sound_files.read_samples(b"ffconcat version 1.0\nfile a.wav\n", 8000)


def test_limits_and_bad_arguments(speaker, listener, tmp_path):
    hours = sound_files.write_samples(np.zeros(7200 * 10, np.float32), 10, "wav")
    for action, error in [
        (lambda: listener.transcribe(hours), "600 seconds"),
        (lambda: listener.transcribe(b"", language="English"), "no language"),
        (lambda: speaker.speak("a" * 100_001), "100,000"),
        (lambda: speaker.speak("a", speed=0), "speed"),
        (lambda: speaker.speak("a", format="midi"), "midi"),
    ]:
        with pytest.raises(InputError, match=error):
            action()
    with pytest.raises(NotFoundError, match="voice's name"):
        Speaker("alloy")
    with pytest.raises(NotFoundError, match=r"model\.safetensors"):
        Listener(tmp_path)
