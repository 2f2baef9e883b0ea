"""The API and the chat page with a real model and a real voice, in one file to load them once."""

import io
import math
import wave
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

import av
import openai
import pydantic
import pytest
from openai.types import Completion
from openai.types.audio import TranscriptionVerbose
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from playwright.sync_api import expect

from lexel.web.request_limits import MAX_SPEECH_CHARACTERS
from tests.assistant.voices import steady_voice
from tests.material import SMOLLM2
from tests.web.servers import running, wait_for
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
    with pytest.raises(openai.BadRequestError, match="maximum context length is 1024") as refused:
        complete(smol, "word " * 2000, stream=stream)
    assert refused.value.code == "context_length_exceeded"


class Capital(pydantic.BaseModel):
    city: Literal["Oslo", "Paris"]
    is_large: bool


def test_the_client_parses_a_structured_answer(smol):
    options = {"model": "any", "messages": said(FRANCE), "response_format": Capital}
    assert smol.client().chat.completions.parse(**options).choices[0].message.parsed.city == "Paris"


def test_several_choices_with_their_logprobs(smol):
    options = {"n": 2, "max_tokens": 4, "temperature": 1.5, "seed": 1}
    whole = complete(smol, FRANCE, logprobs=True, top_logprobs=3, **options)
    ChatCompletion.model_validate(whole.to_dict())
    texts = [choice.message.content for choice in whole.choices]
    assert texts[0] != texts[1] and whole.usage.completion_tokens == 8
    for text, choice in zip(texts, whole.choices, strict=True):
        assert "".join(one.token for one in choice.logprobs.content) == text
        top = [one.logprob for one in choice.logprobs.content[0].top_logprobs]
        assert top == sorted(top, reverse=True) and 0.5 < sum(map(math.exp, top)) <= 1
    chunks = [chunk.choices[0] for chunk in complete(smol, FRANCE, stream=True, **options)]
    assert ["".join(c.delta.content or "" for c in chunks if c.index == n) for n in (0, 1)] == texts


def test_a_text_is_continued_from_inside_a_word(smol):
    create = partial(smol.client().completions.create, model="any", temperature=0, max_tokens=1)
    prompts = ["The capital of France is Par", "One, two, "]
    whole = create(prompt=prompts, logprobs=1)
    Completion.model_validate(whole.to_dict())
    assert [choice.text for choice in whole.choices] == ["is", "three"]
    scores = whole.choices[0].logprobs
    assert (scores.tokens, scores.text_offset) == (["is"], [len(prompts[0])])
    chunks = create(prompt=prompts[0], stream=True, echo=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "The capital of France is Paris"
    ids = smol.call("/tokenize", {"prompt": "The capital of France is"}).json()["tokens"]
    assert create(prompt=ids).choices[0].text == " Paris"
    for prompt in ("", [], [10**6], ["a", 1]):
        with pytest.raises(openai.BadRequestError):
            create(prompt=prompt)


def test_litellm_works_unchanged(smol, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    import litellm

    where = {"model": "openai/any", "api_base": f"{smol.url}/v1", "api_key": "unused"}
    options = {**where, "temperature": 0, "messages": said(FRANCE)}
    found = litellm.completion(response_format=Capital, logprobs=True, **options).choices[0]
    assert Capital.model_validate_json(found.message.content).city == "Paris"
    assert "".join(one.token for one in found.logprobs.content) == found.message.content
    options["messages"] = [*said(FRANCE), {"role": "assistant", "content": "It is Par"}]
    more = {"extra_body": {"continue_final_message": True, "add_generation_prompt": False}}
    chunks = litellm.completion(stream=True, max_tokens=3, **options, **more)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks).startswith("is")
    text = litellm.text_completion(prompt="One, two, thr", temperature=0, max_tokens=1, **where)
    assert text.choices[0].text == "ee"
    with pytest.raises(litellm.ContextWindowExceededError):
        litellm.completion(messages=said("word " * 2000), **where)
    sound = io.BytesIO(speak(smol, FRANCE).content)
    heard = litellm.transcription(file=sound, **where | {"model": "openai/whisper-1"})
    assert "capital of france" in heard.text.lower()


def test_a_real_reply_is_shown_and_counted(smol, page):
    page.goto(smol.url)
    send(page, FRANCE)
    expect(page.locator(".answer")).to_contain_text("Paris")
    expect(page.locator(".question .count")).to_have_text("7 tokens")
    reply_tokens = int(page.locator(".reply .count").inner_text().split()[0])
    used = smol.call("/tokenize", {"messages": said(FRANCE)}).json()["count"] + reply_tokens
    expect(page.locator("#meter")).to_contain_text(f"{used} of 1,024 tokens")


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
    verbose = transcribe(smol, response.content, response_format="verbose_json")
    TranscriptionVerbose.model_validate(verbose.to_dict())
    assert verbose.language == "en"
    assert "".join(segment.text for segment in verbose.segments).strip() == verbose.text
    assert 0 <= verbose.segments[0].start < verbose.segments[-1].end <= verbose.duration < 5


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
    with wave.open(str(microphone)) as sound:
        milliseconds = 1000 * sound.getnframes() / sound.getframerate()
    page.add_init_script(
        """const play = Audio.prototype.play;
        Audio.prototype.play = function () {
          return play.call(this).then(() => (window.played = this.duration));
        };
        const start = MediaRecorder.prototype.start;
        MediaRecorder.prototype.start = function () {
          [window.track] = this.stream.getAudioTracks();
          start.call(this);
        };"""
    )
    page.goto(f"{smol.url}/chat")
    sentences, button = spoken_by(page), page.get_by_label("Speak a question")
    button.click()
    expect(button).to_have_attribute("aria-pressed", "true")
    wait_for(lambda: page.evaluate("track.stats.deliveredFramesDuration") > milliseconds + 500)
    button.click()
    expect(page.locator(".question")).to_contain_text("capital of France", ignore_case=True)
    while not page.evaluate("window.played > 0"):
        assert page.get_by_role("alert").is_hidden()
        page.wait_for_timeout(200)
    assert sentences[0].split()[0] in page.locator(".answer").inner_text()
