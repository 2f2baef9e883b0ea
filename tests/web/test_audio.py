"""The audio routes and the page's voice, with real speech models."""

import io
import wave

import av
import openai
import pytest
from playwright.sync_api import expect

from lexel.web.limits import MAX_SPEECH_CHARACTERS
from tests.web.parrot import ENDLESS
from tests.web.servers import wait_for

FRANCE = "What is the capital of France?"


def speak(server, text, **options):
    return server.client().audio.speech.create(model="tts-1", voice="alloy", input=text, **options)


def transcribe(server, sound, **options):
    return server.client().audio.transcriptions.create(model="whisper-1", file=sound, **options)


def test_speech_is_transcribed_back(smol):
    response = speak(smol, FRANCE)
    assert response.response.headers["Content-Type"] == "audio/mpeg"
    assert av.open(io.BytesIO(response.content)).format.name == "mp3"
    assert "capital of france" in transcribe(smol, response.content, language="en").text.lower()
    text = transcribe(smol, response.content, language="en", response_format="text")
    assert isinstance(text, str) and "capital of france" in text.lower()


def test_speed_and_format_are_obeyed(smol):
    def frames(speed):
        sound = speak(smol, "Good day.", response_format="wav", speed=speed).content
        with wave.open(io.BytesIO(sound)) as file:
            return file.getnframes()

    assert frames(0.5) > 1.5 * frames(2)


def test_bad_audio_requests_are_told_their_cause(smol):
    with pytest.raises(openai.BadRequestError, match="damaged"):
        transcribe(smol, b"not a sound")
    with pytest.raises(openai.BadRequestError, match="response_format"):
        transcribe(smol, b"", response_format="srt")
    with pytest.raises(openai.BadRequestError, match=str(MAX_SPEECH_CHARACTERS)):
        speak(smol, "a" * (MAX_SPEECH_CHARACTERS + 1))
    no_file = smol.call("/v1/audio/transcriptions", "")
    assert no_file.refusal()[0] == 400 and no_file.json()["error"]["param"] == "file"


def spoken_by(page):
    sentences = []
    page.on(
        "request",
        lambda sent: (
            sent.url.endswith("/speech") and sentences.append(sent.post_data_json["input"])
        ),
    )
    return sentences


def test_a_spoken_question_gets_a_spoken_answer(smol, page, microphone):
    microphone.write_bytes(speak(smol, FRANCE, response_format="wav").content)
    page.add_init_script(
        """const play = Audio.prototype.play;
        Audio.prototype.play = function () {
          return play.call(this).then(() => (window.played = this.duration));
        };"""
    )
    page.goto(f"{smol.url}/chat")
    sentences, button = spoken_by(page), page.get_by_label("Speak a question")
    button.click()
    expect(button).to_have_attribute("aria-pressed", "true")
    page.wait_for_timeout(3500)  # the time that it takes to say
    button.click()
    expect(page.locator(".question")).to_contain_text("capital of France", ignore_case=True)
    while not page.evaluate("window.played > 0"):
        expect(page.get_by_role("alert")).to_be_hidden(timeout=1)
        page.wait_for_timeout(200)
    assert sentences[0].split()[0] in page.locator(".answer").inner_text()


def test_sentences_are_spoken_as_they_come_and_reasoning_is_not(parrot, page):
    silence = io.BytesIO()
    with wave.open(silence, "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(800))
    page.route("**/speech", lambda route: route.fulfill(body=silence.getvalue()))
    page.goto(f"{parrot.url}/chat")
    sentences = spoken_by(page)
    page.get_by_label("Read replies aloud").click()
    page.get_by_text("Think", exact=True).click()
    page.get_by_label("Message").fill(f"First **one**. Then two! {ENDLESS}")
    page.keyboard.press("Enter")
    wait_for(lambda: page.wait_for_timeout(50) or len(sentences) >= 2)
    assert sentences[:2] == ["First one.", "Then two!"]
    expect(page.locator(".reasoning")).to_contain_text("They want")
    expect(page.get_by_label("Stop")).to_be_visible()
