import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexel.chat import Parser, Reasoning, Text, ToolCall
from lexel.chat.parse.parser import to_message
from lexel.chat.parse.reply_format import reply_format_of
from lexel.errors import InputError, UnsupportedError
from tests.chat.material import OWN, pair, tool, user

# Teaches both styles of call and writes neither, as SmolLM3's does.
BOTH_STYLES = "{# <tool_call> <code> <think> #}" + OWN["marked"]
OPENS_THINK = OWN["marked"] + "{{ '<think>\n' if add_generation_prompt and enable_thinking }}"
CALL = '<tool_call>{"name":"f","arguments":{}}</tool_call>'


@pytest.fixture(scope="module")
def both():
    return pair(BOTH_STYLES)


def encode(both, *pieces):
    return [id for piece in pieces for id in both.tok.encode(piece, add_special_tokens=False)]


def stream(both, ids, **options):
    parser = both.chat.parser(**options)
    return [event for id in ids for event in parser.step(id)] + parser.finish()


def brief(message):
    calls = [call["function"] for call in message["tool_calls"]]
    calls = [(call["name"], json.loads(call["arguments"])) for call in calls]
    return message["reasoning_content"], message["content"], calls, len(message.get("problems", []))


def kept(text, problems=1):
    return text, (None, text, [], problems)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        kept(" a < b 🦊 <thin \n", 0),
        ("<think>\nhm\n</think>\n\n  code\n", ("hm", "  code\n", [], 0)),
        ("<think>\n\n</think>\nb", (None, "b", [], 0)),
        ("<think>cut off </thi", ("cut off </thi", "", [], 0)),
        (f"<think>say {CALL}</think> b", (f"say {CALL}", "b", [], 0)),
        ("<think>a</think>b <think>c</think>d", ("a\nc", "b d", [], 0)),
        (CALL, (None, "", [("f", {})], 0)),
        (f"Wait.\n{CALL}\n{CALL}\n", (None, "Wait.", [("f", {})] * 2, 0)),
        (f"a {CALL}b", (None, "a b", [("f", {})], 0)),
        (
            r'<tool_call> {"name":"f","arguments":{"a":"\"</tool_call><think>\\"}} </tool_call>',
            (None, "", [("f", {"a": '"</tool_call><think>\\'})], 0),
        ),
        (
            r'<tool_call>{"name":"f","arguments":"{\"a\": 1}"}</tool_call>',
            (None, "", [("f", {"a": 1})], 0),
        ),
        kept('a <tool_call>{"name": "f", "arguments": {'),
        kept('<tool_call>{"name": "f", oops}</tool_call> b'),
        kept('<tool_call>{"name": "f", "arguments": [1]}</tool_call>'),
        kept('<tool_call>{"name": "f", "arguments": {"a": NaN}}</tool_call>'),
        kept('<tool_call>{"arguments": {}}</tool_call>'),
        (
            f'<tool_call>{{"name}}</tool_call>{CALL}',
            (None, '<tool_call>{"name}</tool_call>', [("f", {})], 1),
        ),
        (
            "<code>\nf(a=-1, b=(None, '</code>'))  # it's\nx.g(c='''\n'</code>''')\n</code>",
            (None, "", [("f", {"a": -1, "b": [None, "</code>"]}), ("x.g", {"c": "\n'</code>"})], 0),
        ),
        (f"Use <code> tags. {CALL}", (None, "Use <code> tags.", [("f", {})], 0)),
        kept("Use <code>it's</code> or <code>x = 1</code>.", 0),
        kept("<code>f(a=__import__('os').getcwd())</code>", 0),
    ],
)
def test_a_reply_is_read_the_same_however_it_is_cut(both, text, expected):
    message = both.chat.parse(text)
    assert brief(message) == expected
    cuts = [[text[:n], text[n:]] for n in range(len(text))]
    for pieces in [*cuts, list(text)]:
        assert to_message(stream(both, encode(both, *pieces, "<|end|>"))) == message
    assert (
        both.chat.parse(encode(both, text, "</s>")) == both.chat.parse(f"{text}<|end|>") == message
    )


_PIECES = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<code>", "</code>", CALL, "f()"]
_PIECES += [*"\"'\\<#\n a{}é", "'''", '{"name":"', "</"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=12), st.sampled_from([None, "python"]))
def test_any_reply_streams_as_it_parses_and_loses_no_text(both, pieces, style):
    text = "".join(pieces)
    message = both.chat.parse(text, prompt="", tool_style=style)
    for cut in pieces, list(text):
        assert to_message(stream(both, encode(both, *cut), tool_style=style)) == message
    if not message["tool_calls"]:
        written = message["content"] + (message["reasoning_content"] or "")
        assert written.count("é") == text.count("é")


def test_events_come_as_soon_as_they_are_certain(both):
    parser = both.chat.parser()

    def feed(text):
        return [event for id in encode(both, text) for event in parser.step(id)]

    assert feed("<think>a") == [Reasoning("a")]
    assert feed("</think>b") == [Text("b")]
    first, second = feed(CALL) + feed(CALL)
    assert first == ToolCall("f", {}, first.id) and first.id != second.id
    assert feed("<tool_call>x") == []
    assert parser.finish() == [Text("<tool_call>x", "<tool_call> is never closed")]
    with pytest.raises(InputError, match="finished"):
        parser.step(1)


def test_reasoning_opened_by_the_prompt():
    both = pair(OPENS_THINK)
    ids = encode(both, "hm</think>b")
    prompt = both.chat.encode([user("a")], thinking=True, add_generation_prompt=True)
    for options in {"thinking": True}, {"prompt": prompt}, {"prompt": prompt.ids}:
        assert brief(to_message(stream(both, ids, **options))) == ("hm", "b", [], 0)
        assert brief(both.chat.parse("hm", **options)) == ("hm", "", [], 0)
    assert brief(both.chat.parse(ids)) == ("hm", "b", [], 0)
    closed = both.chat.encode([user("<think>")], add_generation_prompt=True)
    assert brief(both.chat.parse("b", prompt=closed)) == (None, "b", [], 0)


def test_python_calls_use_the_tools_definitions(both):
    options = {"tools": [tool()], "tool_style": "python"}
    parsed = both.chat.parse("<code>weather('Oslo')</code>", **options)
    assert brief(parsed) == (None, "", [("weather", {"city": "Oslo"})], 0)
    for code in ["print(a=1)", "weather(1, 2)", "weather(1, city=2)", "weather({1})", "(" * 500]:
        text, expected = kept(f"<code>{code}</code>")
        assert brief(both.chat.parse(text, **options)) == expected
    assert both.chat.parse("<code>f()</code>", tool_style="xml")["tool_calls"] == []


def test_a_syntax_that_is_not_known_is_refused():
    chat = pair("brackets").chat
    with pytest.raises(UnsupportedError, match=r"syntax for tool calls.*\[DO\]"):
        chat.parser(tools=[tool()])
    with pytest.raises(UnsupportedError, match=r"\[DO\]"):
        chat.parse("[DO]weather{}")
    other = "{% for m in messages %}{{ '<why>' ~ m.thinking if m.thinking }}"
    other += "{{ m.content }}{% endfor %}"
    with pytest.raises(UnsupportedError, match=r"syntax for reasoning.*<why>"):
        pair(other).chat.parse("<why>hm")
    assert chat.parse("No call.</s>")["content"] == "No call."
    assert pair("reasoning").chat.parse(CALL, tools=[tool()])["tool_calls"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>\na\n</think>\n\nb", "b"),
        ("a</think>b", "b"),
        ("b<think>never closed", "b"),
        (" as it is\n", " as it is\n"),
        ('<think>a</think><tool_call>"<think>"</tool_call>', '<tool_call>"<think>"</tool_call>'),
    ],
)
def test_strip_thinking(both, text, expected):
    assert both.chat.strip_thinking(text) == expected


def test_format_tool_call(both):
    arguments = {"a": True, "b": None, "c": 'é"\n', "from": [1.5]}
    write = both.chat.format_tool_call
    body = json.dumps({"name": "f", "arguments": arguments}, ensure_ascii=False)
    assert write("f", arguments) == f"<tool_call>{body}</tool_call>"
    code = "f(a=True, b=None, c='é\"\\n', **{'from': [1.5]})"
    assert write("f", json.dumps(arguments), style="python") == f"<code>{code}</code>"
    for bad in [1], "[1]", "{", None, {"a": float("nan")}:
        with pytest.raises(InputError, match="arguments"):
            write("f", bad)
    with pytest.raises(InputError, match="not a Python name"):
        write("f(); g", {}, style="python")
    with pytest.raises(UnsupportedError, match="yaml"):
        write("f", {}, style="yaml")


_TEXT = st.text(max_size=5) | st.lists(st.sampled_from([*_PIECES, "<|end|>"])).map("".join)
_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | _TEXT
_JSON = st.recursive(
    _SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=4
)


@given(st.dictionaries(_TEXT, _JSON, max_size=3), st.sampled_from(["xml", "python"]))
def test_a_written_call_is_read_back(both, arguments, style):
    text = both.chat.format_tool_call("f", arguments, style)
    assert brief(both.chat.parse(text)) == (None, "", [("f", arguments)], 0)
    assert both.markers_in(encode(both, text)) in ([], ["<tool_call>", "</tool_call>"])


def test_the_reply_format_says_how_to_start_and_end_a_reply():
    both = pair("reasoning")
    prompt = "<|open|>assistant\n<think>"
    found = reply_format_of(both.chat, prompt=prompt, tools=[tool()])
    assert (found.reasoning.closing, found.starts_in_reasoning) == ("</think>", True)
    assert both.tok.markers["<|close|>"] in found.end_ids
    assert found.parameters == {"weather": tool()["function"]["parameters"]["properties"]}
    call = found.expected_call.start("weather") + " {}}" + found.expected_call.closing
    for reply_format, kind in (found, ToolCall), (found.without_calls(), Text):
        parser = Parser(reply_format)
        ids = both.tok.encode("</think>" + call, add_special_tokens=False)
        events = [event for id in ids for event in parser.step(id)] + parser.finish()
        assert {type(event) for event in events} == {kind}
