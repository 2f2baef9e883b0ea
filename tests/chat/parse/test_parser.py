import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexel.chat import Parser, Reasoning, Text, ToolCall, ToolCallDelta
from lexel.chat.parse.events import to_message
from lexel.chat.parse.reply_format import reply_format_of
from lexel.chat.syntaxes.cursor import Cursor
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


def fed(both, pieces, **options):
    parser = both.chat.parser(**options)
    return [event for piece in pieces for event in parser.feed(piece)] + parser.finish()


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
        ("<think>cut off </thi", ("cut off </thi", "", [], 1)),
        (f"<think>say {CALL}</think> b", (f"say {CALL}", "b", [], 0)),
        ("<think>a</think>b <think>c</think>d", ("a", "b <think>c</think>d", [], 0)),
        ("b <think>c</think>d", ("c", "b d", [], 0)),
        kept("a</think>b"),
        (
            '<tool_call>{"name":"f","arguments":{"a":"1\n2<|end|>"}}</tool_call>',
            (None, "", [("f", {"a": "1\n2<|end|>"})], 0),
        ),
        (
            '<tool_call>[{"arguments":{"a":1},"name":"f"}, {"name":"g"}]</tool_call>',
            (None, "", [("f", {"a": 1}), ("g", {})], 0),
        ),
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
        assert brief(to_message(fed(both, [*pieces, "<|end|>"]))) == expected
    assert brief(both.chat.parse(encode(both, text, "</s>"))) == expected


def test_a_call_survives_a_cut_through_either_of_its_tags(both):
    for n in range(len(CALL)):
        ids = encode(both, CALL[:n], CALL[n:])
        assert brief(to_message(stream(both, ids))) == (None, "", [("f", {})], 0)


@pytest.mark.parametrize("text", [CALL, "<think>a</think>b", "a<|end|>", "<tool_call>{"])
def test_a_marker_that_is_spelled_with_ordinary_tokens_is_text(both, text):
    ids = both.tok.encode(text, add_special_tokens=False, plain=True)
    assert brief(both.chat.parse(ids)) == (None, text, [], 0)


def test_an_end_of_turn_in_the_middle_is_dropped_only_as_an_id(both):
    assert both.chat.parse("a<|end|> b")["content"] == "a<|end|> b"
    assert both.chat.parse(encode(both, "a<|end|> b"))["content"] == "a b"


@pytest.mark.parametrize("text", ["Wrap it as <think>plan</think> first.", "</think> closes it."])
def test_tags_are_text_once_the_prompt_has_closed_the_reasoning(text):
    both = pair("reasoning")
    prompt = both.chat.encode([user("a")], thinking=False, add_generation_prompt=True)
    for options in {"thinking": False}, {"prompt": prompt}:
        assert brief(both.chat.parse(encode(both, text), **options)) == (None, text, [], 0)


@pytest.mark.parametrize(
    "text", [CALL.replace("arguments", "args"), CALL.removeprefix("<tool_call>")]
)
def test_a_call_that_is_nearly_right_is_a_problem(both, text):
    assert brief(both.chat.parse(encode(both, text))) == (None, text, [], 1)


def test_the_same_call_gets_a_new_id_each_time(both):
    first, second = (both.chat.parse(CALL)["tool_calls"][0]["id"] for _ in range(2))
    assert first != second


def test_arguments_can_be_streamed(both):
    parser = both.chat.parser(stream_arguments=True)
    early = parser.feed('<tool_call>{"name": "f", "arguments": {"a": "one tw')
    assert "".join(event.text for event in early) == '{"a": "one tw'
    *late, call = parser.feed('o"}}</tool_call>')
    assert call == ToolCall("f", {"a": "one two"}, call.id)
    assert {(type(e), e.name, e.id) for e in early + late} == {(ToolCallDelta, "f", call.id)}
    with pytest.raises(TypeError, match="step"):
        parser.feed(1)


@pytest.mark.parametrize("piece", ['<tool_call>{"a": "', "<code>'''", "<tool_call>[", " ", "<"])
def test_a_hostile_reply_is_scanned_a_bounded_number_of_times(both, piece, monkeypatch):
    scanned, add, rewind = [], Cursor.add, Cursor.rewind

    def counted_add(cursor, text, **options):
        add(cursor, text, **options)
        scanned.append(len(cursor._text))

    def counted_rewind(cursor):
        before = cursor.position
        rewind(cursor)
        scanned.append(before - cursor.position)

    monkeypatch.setattr(Cursor, "add", counted_add)
    monkeypatch.setattr(Cursor, "rewind", counted_rewind)
    assert to_message(fed(both, [piece] * 2000))["content"] == piece * 2000
    assert sum(scanned) < 30 * 2000 * len(piece)


_PIECES = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<code>", "</code>", CALL, "f()"]
_PIECES += [*"\"'\\<#\n a{}é", "'''", '{"name":"', "</"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(_PIECES), max_size=12), st.sampled_from([None, "python"]))
def test_any_reply_streams_as_it_parses_and_loses_no_text(both, pieces, style):
    text = "".join(pieces)
    message = both.chat.parse(text, prompt="", tool_style=style)
    for cut in pieces, list(text):
        assert brief(to_message(fed(both, cut, tool_style=style))) == brief(message)
    assert brief(both.chat.parse(encode(both, text), tool_style=style)) == brief(message)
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
    assert feed("<tool_call>{}") == []
    assert parser.finish() == [Text("<tool_call>{}", "the call has no name")]
    with pytest.raises(InputError, match="finished"):
        parser.step(1)


def test_reasoning_opened_by_the_prompt():
    both = pair(OPENS_THINK)
    ids = encode(both, "hm</think>b")
    prompt = both.chat.encode([user("a")], thinking=True, add_generation_prompt=True)
    for options in {"thinking": True}, {"prompt": prompt}, {"prompt": prompt.ids}:
        assert brief(to_message(stream(both, ids, **options))) == ("hm", "b", [], 0)
        assert brief(both.chat.parse("hm", **options)) == ("hm", "", [], 1)
    assert brief(both.chat.parse(ids)) == brief(to_message(stream(both, ids))) == ("hm", "b", [], 0)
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
    chat = pair(OWN["brackets"].replace("arguments | string", "arguments.values() | join")).chat
    with pytest.raises(UnsupportedError, match=r"syntax for tool calls.*\[DO\]"):
        chat.parser(tools=[tool()])
    with pytest.raises(UnsupportedError, match=r"\[DO\]"):
        chat.parse("[DO]weatherOslo")
    with pytest.raises(UnsupportedError, match=r"\[DO\]"):
        chat.format_tool_call("weather", {})
    assert chat.parse("No call.</s>")["content"] == "No call."


def test_reasoning_that_cannot_be_told_from_the_answer_is_refused():
    other = "{% for m in messages %}{{ '<why>' ~ m.thinking if m.thinking }} {{ m.content }}"
    with pytest.raises(UnsupportedError, match=r"syntax for reasoning.*<why>"):
        pair(other + "{% endfor %}").chat.parse("<why>hm")


def test_a_special_token_of_the_template_that_is_not_understood_is_a_problem():
    chat = pair("{# <|aside|> #}" + OWN["marked"]).chat
    assert brief(chat.parse("<|aside|>hm")) == (None, "<|aside|>hm", [], 1)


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
    assert (found.grammar.reasoning.closing, found.starts_in_reasoning) == ("</think>", True)
    assert both.tok.markers["<|close|>"] in found.end_ids
    assert found.parameters == {"weather": tool()["function"]["parameters"]["properties"]}
    call = found.expected_call.start("weather", "a") + " {}}" + found.expected_call.tail
    for reply_format, kind in (found, ToolCall), (found.without_calls(), Text):
        parser = Parser(reply_format)
        ids = both.tok.encode("</think>" + call, add_special_tokens=False)
        events = [event for id in ids for event in parser.step(id)] + parser.finish()
        assert {type(event) for event in events} == {kind}
