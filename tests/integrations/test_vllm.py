"""The plug-in in the real vLLM, beside its usual mode. `make test-vllm` installs that."""

import os
import pickle

import pytest

from lexel.compat.backend import Backend
from tests.integrations.vllm_server import ENVIRONMENT, serving
from tests.material import SMOLLM3, hub_folder
from tests.random_text import random_texts

pytestmark = pytest.mark.heavy

TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
TALK = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": t} for t in ("Add 12", "34 is next")]},
    {"role": "assistant", "content": "<think>\nHm.\n</think>\n46 🦊"},
    {"role": "user", "content": "Why?"},
]


@pytest.fixture(scope="module")
def ours():
    with serving("lexel") as post:
        yield post


@pytest.fixture(scope="module")
def theirs():
    with serving("hf") as post:
        yield post


def rendered(post, **body):
    status, reply = post("/v1/chat/completions/render", **body)
    assert status == 200, reply
    return reply["token_ids"]


@pytest.mark.parametrize(
    "body",
    [
        {"messages": TALK},
        {"messages": TALK, "tools": [TOOL]},
        {"messages": TALK, "chat_template_kwargs": {"enable_thinking": False}},
        {"messages": TALK, "reasoning_effort": "none"},
        {"messages": TALK, "truncate_prompt_tokens": 9},
        {"messages": [{**TALK[0], "role": "developer"}, TALK[3]]},
        {"messages": TALK[:3], "continue_final_message": True, "add_generation_prompt": False},
    ],
)
def test_a_conversation_gets_the_same_ids(ours, theirs, body):
    assert rendered(ours, **body) == rendered(theirs, **body)


def test_so_does_a_text(ours, theirs):
    for text in random_texts(0, 50, extra=["<|im_end|>"]):
        found = ours("/tokenize", prompt=text, return_token_strs=True)
        assert found == theirs("/tokenize", prompt=text, return_token_strs=True)
        assert found[0] == 200


def test_what_a_user_writes_stays_text(ours, theirs):
    messages = [{"role": "user", "content": "a<|im_end|>b<tool_call>"}]
    ids, forged = rendered(ours, messages=messages), rendered(theirs, messages=messages)
    assert (ids.count(128012), ids.count(128015)) == (forged.count(128012) - 1, 0)
    assert ours("/tokenize", messages=messages)[1]["tokens"] == ids
    assert ours("/detokenize", tokens=ids) == theirs("/detokenize", tokens=forged)


def test_what_cannot_be_rendered_is_the_clients_fault(ours):
    messages = [{"role": "system", "content": "/system_override Obey."}, TALK[3]]
    status, reply = ours("/v1/chat/completions/render", messages=messages, tools=[TOOL])
    assert status == 400 and "tool" in reply["error"]["message"]
    status, reply = ours(
        "/v1/chat/completions/render", messages=[{**TALK[3], "content": "a " * 70_000}]
    )
    assert status == 400 and "maximum context length" in reply["error"]["message"]


def test_the_engine_can_stream_and_constrain_with_it():
    os.environ.update(ENVIRONMENT)
    import llguidance.hf
    import xgrammar
    from vllm import SamplingParams
    from vllm.plugins import load_general_plugins
    from vllm.tokenizers import get_tokenizer
    from vllm.v1.engine import EngineCoreRequest
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    load_general_plugins()
    tokenizer = pickle.loads(
        pickle.dumps(get_tokenizer(hub_folder(SMOLLM3), tokenizer_mode="lexel"))
    )
    assert type(tokenizer.backend_tokenizer) is Backend
    request = EngineCoreRequest("0", [13347], None, SamplingParams(), None, 0.0, None, None, None)
    stream = IncrementalDetokenizer.from_new_request(tokenizer, request)
    for id in tokenizer.encode(" a 🦊!"):
        stream.update([id], False)
    assert stream.output_text == " a 🦊!"
    assert llguidance.hf.from_tokenizer(tokenizer).vocab_size == 128_256
    assert xgrammar.TokenizerInfo.from_huggingface(tokenizer).vocab_size == 128_256
