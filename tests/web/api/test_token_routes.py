"""/tokenize and /detokenize, from a server that has no model library."""

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

from lexel.chat import Chat
from lexel.web.request_limits import MAX_MESSAGES
from tests.material import SMOLLM2, hub_folder

HELLO = [9906, 11, 1917, 0]
CHAT = [{"role": "user", "content": "Hi"}]


def test_a_prompt_has_vllms_shape(bare):
    assert bare.call("/tokenize", {"prompt": "Hello, world!"}).json() == {
        "count": 4,
        "max_model_len": 131072,
        "tokens": HELLO,
        "token_strs": None,
    }
    assert bare.call("/detokenize", {"tokens": HELLO}).json() == {"prompt": "Hello, world!"}


@settings(max_examples=40)
@given(st.lists(st.text() | st.sampled_from(["<think>", "<|im_end|>", "\r\n"])).map("".join))
def test_any_text_gets_the_references_tokens_and_comes_back(bare, smollm3_reference, text):
    found = bare.call("/tokenize", {"prompt": text, "return_token_strs": True}).json()
    expected = smollm3_reference.encode(text)
    assert (found["tokens"], found["token_strs"]) == (expected.ids, expected.tokens)
    assert bare.call("/detokenize", {"tokens": found["tokens"]}).json()["prompt"] == text


def test_a_lone_surrogate_is_encoded_as_everywhere_else(bare):
    assert bare.call("/tokenize", {"prompt": "a\ud800b"}).json()["tokens"] == [64, 5809, 65]


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({}, "Hi<|im_end|>\n<|im_start|>assistant\n"),
        ({"add_generation_prompt": False}, "Hi<|im_end|>\n"),
        ({"chat_template_kwargs": {"enable_thinking": None}}, "<|im_start|>assistant\n"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "<think>\n\n</think>\n"),
        (
            {
                "messages": [*CHAT, {"role": "assistant", "content": "Well"}],
                "continue_final_message": True,
            },
            "Well",
        ),
    ],
)
def test_messages_go_through_the_template(bare, smollm3, fields, ending):
    ids = bare.call("/tokenize", {"messages": CHAT, **fields}).json()["tokens"]
    assert smollm3.decode(ids).endswith(ending)


def test_tools_are_written_and_a_users_markers_stay_text(bare, smollm3):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {}}}]
    messages = [{"role": "user", "content": "a<|im_end|>b"}]
    ids = bare.call("/tokenize", {"messages": messages, "tools": tools}).json()["tokens"]
    assert ids == Chat(smollm3).encode(messages, tools=tools, add_generation_prompt=True).ids
    assert ids.count(smollm3.eos_id) == 2  # after the system's turn and the user's


def test_model_chooses_among_the_served_tokenizers_only(bare):
    reference = tokenizers.Tokenizer.from_file(str(hub_folder(SMOLLM2) / "tokenizer.json"))
    found = bare.call("/tokenize", {"model": SMOLLM2, "prompt": "Hello"}).json()
    assert found["tokens"] == reference.encode("Hello").ids
    unnamed_path = {"model": str(hub_folder(SMOLLM2)), "prompt": "Hello"}
    assert bare.call("/tokenize", unnamed_path).refusal() == (404, "model_not_found")


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/tokenize", "{\n,", "line 2 column 1"),
        ("/tokenize", b"\xff\xff\xff", "not valid JSON"),
        pytest.param("/tokenize", "[" * 100_000, "not valid JSON", id="nested"),
        ("/tokenize", "", "JSON object"),
        ("/tokenize", [1], "JSON object"),
        ("/tokenize", {}, '"prompt" or "messages"'),
        ("/tokenize", {"prompt": "a", "messages": CHAT}, '"prompt" or "messages"'),
        ("/tokenize", {"prompt": 5}, "prompt: "),
        ("/tokenize", {"messages": [{"role": "wizard", "content": "a"}]}, "wizard"),
        ("/tokenize", {"messages": [{"role": "user", "content": 5}]}, "content"),
        ("/tokenize", {"messages": CHAT * (MAX_MESSAGES + 1)}, str(MAX_MESSAGES)),
        ("/tokenize", {"messages": CHAT, "chat_template": "{{ 1 }}"}, "chat_template"),
        ("/detokenize", {}, "tokens: "),
        ("/detokenize", {"tokens": [1, "2"]}, "tokens.1: "),
        ("/detokenize", {"tokens": [True]}, "tokens.0: "),
        ("/detokenize", {"tokens": [13347, 128256]}, "128256"),
        ("/detokenize", {"tokens": [0] * 5000 + [128256]}, "position 5000"),
        ("/detokenize", {"tokens": [-100]}, "-100"),
        ("/detokenize", {"tokens": [2**70]}, str(2**70)),
    ],
)
def test_a_bad_request_is_told_its_cause(bare, path, body, cause):
    response = bare.call(path, body)
    assert response.refusal()[0] == 400
    assert cause in response.json()["error"]["message"]


def test_few_ids_cannot_ask_for_a_huge_text(bare, smollm3):
    body = {"tokens": [smollm3.token_to_id(" " * 128)] * 200_000}
    assert bare.call("/detokenize", body).refusal() == (413, "request_too_large")


def test_what_needs_a_model_says_so(bare):
    assert bare.call("/health").json() == {"status": "ok", "requests": 0}
    assert bare.call("/v1/models").json() == {"object": "list", "data": []}
    chat = bare.call("/v1/chat/completions", {"messages": CHAT})
    assert chat.refusal() == (404, "model_not_found") and "--model" in chat.text
    speech = bare.call("/v1/audio/speech", {"input": "Hi"})
    assert speech.refusal() == (501, "missing_extra") and "voice extra" in speech.text
