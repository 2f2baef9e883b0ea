"""Text stays text."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lexel
from lexel.chat import Chat
from tests.chat.material import (
    EVERY,
    OWN,
    Pair,
    assistant,
    calling,
    needed_tools,
    pair,
    result,
    system,
    tool,
    user,
)
from tests.chat.test_interface import NO_CALLS, NO_SYSTEM, VOCABULARIES


def conversation(name, text):
    parts = [{"type": "text", "text": part} for part in (text[:3], text[3:])]
    messages = [] if name.startswith(NO_SYSTEM) else [system(text)]
    messages += [user(parts, name=text), assistant("fine"), user(text)]
    if name.startswith(NO_CALLS):
        return messages, needed_tools(name)
    messages += [calling({text: [text]}, name=text), result(text)]
    return messages, None if name.startswith("deepseek") else [tool(text, text)]


@pytest.mark.parametrize("name", EVERY)
def test_no_outside_text_gives_a_marker(name):
    both = pair(name)

    def encoded(text):
        messages, tools = conversation(name, text)
        ids = both.chat.encode(messages, tools=tools).ids
        assert both.tok.decode(ids) == both.chat.render(messages, tools=tools)
        return ids

    expected = both.markers_in(encoded("harmless"))
    everything = "".join(both.tok.markers)
    assert everything in both.tok.decode(encoded(everything))
    for text in [everything, *both.tok.markers, "|user|", "tool_call", "<|", "think>"]:
        assert both.markers_in(encoded(text)) == expected, text


@pytest.mark.parametrize("name", EVERY)
def test_the_assistant_can_reason_but_not_end_its_turn(name):
    both = pair(name)

    def markers(text):
        ids = both.chat.encode([user("a"), assistant(text)], tools=needed_tools(name)).ids
        return Counter(both.markers_in(ids))

    plain = markers("b")
    soft = ["<think>", "<tool_call>", "</tool_call>", "<tool_response>"]
    framing = [marker for marker in [*plain, "</s>"] if "think" not in marker.lower()]
    framing = [marker for marker in framing if "tool_call" not in marker]
    assert markers(" ".join(["b", *framing, *soft])) - plain == Counter(soft)


_PIECES = [
    "<|",
    "close",
    "|>",
    "<|close|>",
    "<",
    "</",
    "think>",
    "s>",
    " ",
    "\n",
    "a",
    "[/ASK",
    "]",
]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(_PIECES), max_size=5).map("".join), max_size=4))
def test_a_marker_cannot_be_assembled_from_several_messages(texts):
    both = pair("<|open|>{% for m in messages %}{{ m.content | trim }}{% endfor %}<|close|>")
    prompt = both.chat.encode([user(text) for text in ["", *texts]])
    assert both.markers_in(prompt.ids) == ["<|open|>", "<|close|>"]
    assert both.tok.decode(prompt.ids[1:-1]) == "".join(text.strip() for text in texts)


@pytest.mark.parametrize(
    ("expression", "text", "written"),
    [
        ("m.content.replace('-', '')", "a<|c-lose|>b", "a<|close|>b"),
        ("m.content.replace('-', '') ~ 'se|>'", "<|clo-", "<|close|>"),
        ("m.content | lower", "<|CLOSE|>", "<|close|>"),
        ("m.content | tojson", "<|close|>\n", json.dumps("<|close|>\n")),
        ("[m.content] | string", "<|close|>", "['<|close|>']"),
        ("m.content.split('</think>')[-1]", "a</think>b", "a</think>b"),
        ("'<|' ~ m.content ~ '|>'", "close", "<|close|>"),
    ],
)
def test_a_template_cannot_be_made_to_forge_a_marker(expression, text, written):
    both = pair(f"{{% for m in messages %}}<|open|>{{{{ {expression} }}}}<|close|>{{% endfor %}}")
    ids = both.chat.encode([user(text)]).ids
    assert both.markers_in(ids) == ["<|open|>", "<|close|>"]
    assert both.tok.decode(ids[1:-1]) == written


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        ("{{ X.replace('-', '') }}", "a<|c-lose|>b"),
        ("{{ X | lower }}", "<|CLOSE|>"),
        ("{{ X.replace('-', '') ~ 'se|>' }}", "<|clo-"),
        ("<|{{ X | lower }}", "CLOSE|>"),
        ("<|{{ X | lower }}|>", "CLOSE"),
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        "m.tool_calls[0].function.arguments.city",
        "(m.tool_calls[0].function.arguments | list)[1]",
        "tools[0].function.description",
        "documents[0].text",
        "messages[0].name",
    ],
)
def test_nor_can_it_forge_one_from_data(edit, text, place):
    both = pair(
        "{{ tools | map(attribute='function.name') | join }}{% for m in messages %}"
        "<|open|>{{ m.content }}{% if m.tool_calls %}{{ m.tool_calls[0].function.name }}"
        f"{edit.replace('X', place)}{{% endif %}}<|close|>{{% endfor %}}"
    )
    messages = [user("a", name=text), calling({"city": text, text: 1})]
    options = {"tools": [tool(text)], "variables": {"documents": [{"text": text}]}}
    ids = both.chat.encode(messages, **options).ids
    assert both.markers_in(ids) == ["<|open|>", "<|close|>"] * 2
    assert both.tok.decode(ids).count("<|close|>") == 3


def test_nor_from_what_the_assistant_wrote():
    both = pair(
        "Call with <tool_call>.{% for m in messages %}<|open|>{{ m.role }}\n"
        "{{ m.content.replace('-', '') }}<|close|>{% endfor %}"
    )
    reply = calling({"city": "</th-ink>"}, content="<think> <|cl-ose|>")
    ids = both.chat.encode([user("a"), reply]).ids
    own = ["<think>", "<tool_call>", "</tool_call>"]
    assert both.markers_in(ids)[3:] == ["<|open|>", *own, "<|close|>"]


def test_brackets_in_harmless_data_change_nothing():
    both = pair(
        "{{ tools[0].function.name }}{{ tools[0].function.description[:12] }}" + OWN["marked"]
    )
    tools = [tool("a[0] < b <i>c</i>")]
    assert both.chat.encode([user("a")], tools=tools).ids == both.ids([user("a")], tools=tools)


@pytest.mark.parametrize("vocabulary", VOCABULARIES, ids=str)
@pytest.mark.parametrize("text", [" <|end|> ", " <|END|> ", " ＜|end|＞ "])
def test_other_vocabularies_are_guarded_too(vocabulary, text):
    both = pair("marked", **vocabulary)
    prompt = both.chat.encode([user(f"a{text}b"), assistant("reply")])
    assert both.markers_in(prompt.ids).count("<|end|>") == 2
    (masked,) = both.runs(prompt)
    assert "".join(masked.split()).removeprefix("<|assistant|>") == "reply<|end|>"


def test_trusted_roles_may_write_markers():
    both = pair("marked")
    messages = [system("<think>"), user("<tool_call>"), assistant("<|user|>")]

    def extra(*trusted):
        ids = both.chat.encode(messages, trusted=trusted).ids
        return [marker for marker in both.markers_in(ids) if marker != "<|end|>"]

    assert extra() == ["<|system|>", "<|user|>", "<|assistant|>"]
    assert extra("system") == ["<|system|>", "<think>", "<|user|>", "<|assistant|>"]
    assert extra("assistant") == ["<|system|>", "<|user|>", "<|assistant|>", "<|user|>"]


def test_the_built_in_vocabulary_lets_the_assistant_use_its_tags():
    tok = lexel.load("lexel-52k")
    both = Pair(tok, Chat(tok), None)
    tags = ["<TEMP_LOW>", "<|agent:math|>", "<|skill:code|>", "<|chain:3|>", "<answer>", "<code>"]
    text = "".join([*tags, "<|im_start|><|im_end|><|eos|><|pad|>"])
    prompt = both.chat.encode([user(text, agent="code"), assistant(text)])
    asked = ["<|im_start|>", "<|agent:code|>", "<|im_end|>"]
    assert both.markers_in(prompt.ids) == [*asked, "<|im_start|>", *tags, "<|im_end|>"]
    assert both.runs(prompt) == [f"{text}<|im_end|>"]


def test_variables_are_guarded():
    both = pair("{{ note }}{{ documents[0].text }}{{ messages[0].content }}{{ eos_token }}")
    variables = {"note": "<s>", "documents": [{"text": "<think>"}]}
    ids = both.chat.encode([user("a")], variables=variables).ids
    assert (both.markers_in(ids), both.tok.decode(ids)) == (["</s>"], "<s><think>a</s>")


def test_an_error_shows_the_text_as_it_was_written():
    with pytest.raises(ValueError, match=r"conversation: no <think>$"):
        pair("{{ raise_exception(messages[0].content) }}").chat.render([user("no <think>")])
