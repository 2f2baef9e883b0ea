"""A tokenizer's own `response_template`, beside transformers' reading of it."""

import json

import pytest

import lexel
from lexel.chat import Chat
from lexel.chat.parse.events import to_message
from lexel.errors import UnsupportedError
from tests.chat.material import pair
from tests.chat.parse.test_parser import brief

NAMED = {"function": {"name": "{name}", "arguments": "{content}"}}
CALLS = {
    '<do>{"name": "f", "arguments": {"a": 1, "b": "x"}}</do>': {
        "open": "<do>",
        "content": "json",
        "transform": {"function": "{content}"},
    },
    "<do f>{a:1,b:~x~}</do>": {
        "open_pattern": r"<do (?P<name>\w+)>",
        "content": "json",
        "content_args": {"unquoted_keys": True, "string_delims": [["~", "~"]]},
        "transform": NAMED,
    },
    "<do f><a>1</a> <b> x </b></do>": {
        "open_pattern": r"\s*<do (?P<name>\w+)>",
        "content": "xml-inline",
        "content_args": {
            "tag_pattern": r"<(?P<key>\w+)>(?P<value>.*?)</\w+>",
            "value_parser": {"name": "json", "args": {"allow_non_json": True}},
        },
        "transform": NAMED,
    },
    "<do f>a: 1\nb: x</do>": {
        "open_pattern": r"<do (?P<name>\w+)>",
        "content": "kv-lines",
        "content_args": {"value_parser": {"name": "json", "args": {"allow_non_json": True}}},
        "transform": NAMED,
    },
    "<do>[f(a=1, b='x')]</do>": {
        "open": ["<do>", "<run>"],
        "content": "python-call-list",
        "transform_each": True,
        "transform": {"function": {"name": "{name}", "arguments": "{arguments}"}},
    },
}


def declared(calls):
    fields = {
        "thinking": {"open": "<hm>", "close_pattern": r"</hm>\s*"},
        "tool_calls": {"close": "</do>", "repeats": True, **calls},
        "content": {"close": "<|end|>"},
    }
    return {"start_anchor": "<|assistant|>", "fields": fields}


def chat_with(response_template, folder):
    pair("marked").reference.save_pretrained(folder)
    path = folder / "tokenizer_config.json"
    config = json.loads(path.read_text()) | {"response_template": response_template}
    path.write_text(json.dumps(config))
    return Chat(lexel.load(folder))


@pytest.mark.parametrize("call", CALLS)
def test_a_reply_is_read_as_transformers_reads_it(call, tmp_path):
    parsing = pytest.importorskip("transformers.utils.chat_parsing")
    reply = f"<hm>Hm.</hm>\nWait.{call}{call}<|end|>"
    theirs = parsing.parse_response(reply, declared(CALLS[call]), prefix="")
    listed = [one if isinstance(one, list) else [one] for one in theirs["tool_calls"]]
    calls = [(one["function"]["name"], one["function"]["arguments"]) for [one] in listed]
    assert calls == [("f", {"a": 1, "b": "x"})] * 2

    chat = chat_with(declared(CALLS[call]), tmp_path)
    parser = chat.parser(tools=[{"name": "f"}])
    streamed = to_message(
        [event for piece in reply for event in parser.feed(piece)] + parser.finish()
    )
    for ours in (chat.parse(reply), streamed):
        assert brief(ours) == (theirs["thinking"], theirs["content"], calls, 0)
    assert brief(chat.parse(call[:-7])) == (None, call[:-7], [], 1)


def test_reasoning_can_be_declared_to_count_only_if_it_is_closed(tmp_path):
    thinking = {"open_pattern": r"(?:<hm>)?(?=[\s\S]*?</hm>)", "close": "</hm>"}
    chat = chat_with({"fields": {"thinking": thinking}}, tmp_path)
    for reply in ("<hm>a</hm>b", "a</hm>b"):
        assert brief(chat.parse(reply)) == ("a", "b", [], 0)
    assert brief(chat.parse("b")) == (None, "b", [], 0)


@pytest.mark.parametrize("calls", [{"open": "<do>", "content": "yaml"}, {"open_pattern": "("}, {}])
def test_one_that_cannot_be_followed_is_refused_by_name(calls, tmp_path):
    chat = chat_with(declared(calls), tmp_path)
    assert chat.encode([{"role": "user", "content": "a"}]).ids
    with pytest.raises(UnsupportedError, match="response_template"):
        chat.parse("a")
