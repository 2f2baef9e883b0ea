"""The API with SmolLM3 at Q4_K_M on llama.cpp. SMOLLM3_GGUF names the file."""

import json
import os

import pytest

from tests.web.servers import running
from tests.web.users import FRANCE, WEATHER, complete, said

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    arguments = ["--model", os.environ["SMOLLM3_GGUF"], "--context", 1024]
    with running(tmp_path_factory.mktemp("smollm3"), *arguments) as server:
        yield server


def test_it_reasons_then_answers(server):
    messages = [{"role": "system", "content": "Be brief."}, *said(FRANCE)]
    thinking = {"reasoning_effort": "low", "extra_body": {"thinking_token_budget": 24}}
    reply = complete(server, "", messages=messages, max_tokens=48, **thinking).choices[0].message
    assert reply.reasoning_content and "think>" not in reply.reasoning_content + reply.content
    assert "Paris" in reply.content


def test_it_completes_a_tool_call(server):
    question = "What is the weather in Oslo?"
    options = {"tools": [WEATHER], "reasoning_effort": "none", "max_tokens": 40}
    message = complete(server, question, **options).choices[0].message
    (call,) = message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    result = {"role": "tool", "tool_call_id": call.id, "content": "Snow, -7 C"}
    answer = complete(server, "", messages=[*said(question), message, result], **options)
    assert "snow" in answer.choices[0].message.content.lower()
