"""The real SmolLM3-3B at Q4_K_M. `make test-llama` converts it and names the file."""

import os

import pytest

from lexel.assistant import Assistant, Listener, Options, Speaker, ToolResult, open_model
from tests.cli.program import run

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def path():
    return os.environ.get("SMOLLM3_GGUF") or pytest.fail("set SMOLLM3_GGUF to the model's file")


@pytest.fixture(scope="module")
def model(path, private_cache):
    return open_model(path)


def test_it_names_the_capital_and_suggests_questions(model, smollm3):
    assert model.tokenizer.fingerprint == smollm3.fingerprint
    assert model.sampling == pytest.approx({"temperature": 0.6, "top_p": 0.95})
    assistant = Assistant(model, options=Options(seed=0, max_tokens=100))
    reply = assistant.ask("What is the capital of France?")
    suggestions = assistant.suggest()
    print(reply, suggestions)
    assert "Paris" in reply.text
    assert (reply.thinking, reply.finish_reason) == (False, "stop")
    assert len(suggestions) >= 2


def test_it_reasons_in_think_mode(model):
    options = Options(seed=0, thinking_budget=100, max_tokens=300)
    assistant = Assistant(model, system="Answer in one sentence.", options=options)
    reply = assistant.ask("Ann has 3 boxes of 12 eggs and breaks 5. How many eggs are left?")
    print(reply)
    assert reply.thinking
    assert 20 < reply.reasoning_tokens <= 100
    assert "36" in reply.message["reasoning_content"]
    assert "31" in reply.text
    assert "think>" not in reply.text


@pytest.mark.parametrize("style", ["xml", "python"])
def test_it_completes_a_tool_call(model, style):
    assistant = Assistant(model, options=Options(seed=0, max_tokens=100, tool_style=style))

    @assistant.tool
    def get_temperature(city: str) -> str:
        """Get the current temperature in a city."""
        return "-17 degrees Celsius"

    events = list(assistant.stream("What is the temperature in Oslo right now?"))
    print(assistant.messages)
    assert ToolResult("get_temperature", {"city": "Oslo"}, "-17 degrees Celsius") in events
    assert "17" in events[-1].text


def test_a_spoken_question_gets_a_spoken_answer(path, tmp_path):
    question, answer = tmp_path / "in.wav", tmp_path / "out.wav"
    question.write_bytes(Speaker().speak("Name the capital of France."))
    sound = ["--audio", question, "--speak", answer]
    done = run("chat", "--model", path, *sound, "--seed", 0, "--max-tokens", 40)
    assert done.returncode == 0, done.stderr
    heard = Listener().transcribe(answer.read_bytes())
    print(done, heard)
    assert "Paris" in heard
