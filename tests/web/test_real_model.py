"""The API and the chat page with a real model and a real voice, in one file to load them once."""

import io
import re
import wave
from concurrent.futures import ThreadPoolExecutor

import av
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from playwright.sync_api import expect

from lexel.web.request_limits import MAX_SPEECH_CHARACTERS
from tests.assistant.voices import steady_voice
from tests.material import SMOLLM2
from tests.web.servers import running
from tests.web.users import FRANCE, complete, said, send, spoken_by


@pytest.fixture(scope="module")
def smol(private_cache, tmp_path_factory):
    arguments = ["--model", SMOLLM2, "--context", 1024, "--whisper", "openai/whisper-tiny"]
    folder = tmp_path_factory.mktemp("smol")
    with running(folder, *arguments, "--voice", steady_voice(folder)) as server:
        yield server
    assert "Traceback" not in server.log


def test_the_model_is_listed(smol):
    (model,) = smol.client().models.list()
    assert (model.id, model.max_model_len) == ("SmolLM2-135M-Instruct", 1024)
    assert smol.client().models.retrieve(model.id) == model
    with pytest.raises(openai.NotFoundError):
        smol.client().models.retrieve("other/model")


def test_a_real_answer_is_the_same_whole_and_streamed(smol):
    whole = complete(smol, FRANCE, max_tokens=40)
    ChatCompletion.model_validate(whole.to_dict())  # the client itself validates nothing
    assert "Paris" in whole.choices[0].message.content
    assert whole.choices[0].finish_reason == "stop"
    counted = smol.call("/tokenize", {"model": whole.model, "messages": said(FRANCE)}).json()
    assert (whole.usage.prompt_tokens, counted["max_model_len"]) == (counted["count"], 1024)

    options = {"max_tokens": 40, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = complete(smol, FRANCE, **options)
    for chunk in (*chunks, last):
        ChatCompletionChunk.model_validate(chunk.to_dict())
    choices = [chunk.choices[0] for chunk in chunks]
    assert len(choices) > 4 and choices[0].delta.role == "assistant"
    assert "".join(c.delta.content or "" for c in choices) == whole.choices[0].message.content
    assert [choice.finish_reason for choice in choices[-2:]] == [None, "stop"]
    assert {chunk.id for chunk in chunks} == {last.id} != {whole.id}
    assert last.choices == [] and last.usage.total_tokens == whole.usage.total_tokens
    assert last.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_limits_stops_and_seeds(smol):
    cut = complete(smol, FRANCE, max_completion_tokens=2)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 2)
    stopped = complete(smol, FRANCE, stop=" Paris").choices[0]
    assert (stopped.message.content, stopped.finish_reason) == ("The capital of France is", "stop")
    first, again, other = (
        complete(smol, FRANCE, temperature=2, seed=seed, max_tokens=5).choices[0].message.content
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_clients_of_a_real_model_do_not_mix(smol):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    questions = [FRANCE.replace("France", country) for country in capitals]
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda text: complete(smol, text, max_tokens=8), questions)
    for answer, capital in zip(answers, capitals.values(), strict=True):
        assert capital in answer.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_past_the_window_is_refused(smol, stream):
    with pytest.raises(openai.BadRequestError, match="1,024") as refused:
        complete(smol, "word " * 2000, stream=stream)
    assert refused.value.code == "context_length_exceeded"


def test_a_real_reply_streams_and_is_counted_and_saved(smol, page):
    page.goto(smol.url)
    send(page, "Write a very long story about a fox.")
    answer = page.locator(".answer")
    expect(answer).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    page.get_by_label("Stop").click()
    expect(page.locator(".outcome")).to_have_text("Stopped")
    expect(page.locator(".question .count")).to_have_text("9 tokens")
    reply_tokens = int(page.locator(".reply .count").inner_text().split()[0])
    prompt = {"messages": [{"role": "user", "content": "Write a very long story about a fox."}]}
    used = smol.call("/tokenize", prompt).json()["count"] + reply_tokens
    expect(page.locator("#meter")).to_contain_text(f"{used} of 1,024 tokens")
    text = answer.inner_text()
    page.reload()
    assert answer.inner_text() == text
    expect(page.locator("#meter")).to_contain_text(f"{used} of 1,024 tokens")
    expect(page.locator("#history")).to_contain_text("Write a very long story")

    page.get_by_text("See the tokens").click()
    expect(page.locator(".masked").first).to_have_text(re.compile(re.escape(text[0])))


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
