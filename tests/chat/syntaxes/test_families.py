"""Whatever a template writes is read back, under its own tags and under others."""

import json
import random
import re

import pytest

from lexel.chat import ToolCall, ToolCallDelta
from lexel.chat.parse.events import to_message
from lexel.errors import InputError, UnsupportedError
from tests.chat.material import SHARED, assistant, calling, pair, source_of, user
from tests.chat.parse.test_parser import brief


def template(each, before="", between="", after="", turn="THINK TEXT CALLS<|over|>"):
    """`each` writes the call `f`, and PAIRS(x) in it writes x for each key `k` and value `v`."""
    each = re.sub(
        r"PAIRS\((.*)\)END",
        r"{% for k, v in f.arguments.items() %}\1{% endfor %}",
        each,
        flags=re.S,
    )
    each = each.replace("VALUE", "{{ v if v is string else v | tojson }}")
    calls = (
        f"{{% if m.tool_calls %}}{before}{{% for c in m.tool_calls %}}{{% set f = c.function %}}"
        f"{each}{{% if not loop.last %}}{between}{{% endif %}}{{% endfor %}}{after}{{% endif %}}"
    )
    think = "{% if m.thinking %}<|hm|>{{ m.thinking }}<|so|>{% endif %}"
    turn = turn.replace("THINK ", think).replace("TEXT ", "{{ m.content or '' }}")
    return (
        "{{ tools | tojson }}{% for m in messages %}<|go|>{{ m.role }}"
        f"{{% if m.role == 'assistant' %}}{turn.replace('CALLS', calls)}"
        "{% else %}<|is|>{{ m.content }}<|over|>{% endif %}"
        "{% endfor %}{{ '<|go|>assistant' if add_generation_prompt }}"
    )


ARGUMENTS = "{{ f.arguments | tojson }}"
QUOTED = """{% macro show(v) %}{% if v is string %}<|q|>{{ v }}<|q|>
{%- elif v is mapping %}{ {%- for k in v %}{{ k }}:{{ show(v[k]) }}{{ ',' if not loop.last }}
{%- endfor %}}{% elif v is sequence %}[{% for x in v %}{{ show(x) }}{{ ',' if not loop.last }}
{%- endfor %}]{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"""
NESTED = """{% macro show(v) %}{% if v is mapping %}
{%- for k in v %}<|x|><{{ k }}>{{ show(v[k]) }}<|x|></{{ k }}>{% endfor %}
{%- elif v is sequence and v is not string %}
{%- for x in v %}<|x|><li>{{ show(x) }}<|x|></li>{% endfor %}
{%- else %}{{ v }}{% endif %}{% endmacro %}"""
CHANNELS = (
    "{% if m.thinking %}<|on|>mind<|is|>{{ m.thinking }}<|pause|><|go|>assistant{% endif %}"
    "{% if m.tool_calls %}CALLS{% else %}<|on|>voice<|is|>{{ m.content }}<|over|>{% endif %}"
)
FAMILIES = {
    "JSON objects": template("<do>\n{{ f | tojson }}\n</do>", between="{{ '\n' }}"),
    "JSON list": template(
        '{"tool": "{{ f.name }}", "input": ' + ARGUMENTS + ', "ref": "{{ c.id }}"}',
        "[RUN] [",
        ", ",
        "]",
    ),
    "JSON under the name": template('{"{{ f.name }}": ' + ARGUMENTS + "}", "<|a|>[", ",", "]<|b|>"),
    "bare JSON": template(
        "{{ f | tojson }}", turn="THINK {{ m.content if not m.tool_calls }}CALLS<|over|>"
    ),
    "name then JSON": template(
        "<|a|>fn.{{ f.name }}:{{ loop.index0 }}<|b|>" + ARGUMENTS + "<|c|>",
        "<|all|>",
        "",
        "<|done|>",
    ),
    "JSON text": template("<|a|>{{ f.name }}\n```json\n{{ f.arguments + '\n' }}```<|c|>"),
    "XML parameters": template("<run={{ f.name }}>\nPAIRS(<p={{ k }}>\nVALUE\n</p>\n)END</run>"),
    "typed parameters": template(
        '<use id="{{ f.name }}">PAIRS(<p id="{{ k }}" raw="{{ v is string }}">VALUE</p>)END</use>',
        before="<uses>",
        after="</uses>",
    ),
    "keys and values": template("<do>{{ f.name }}PAIRS(<k>{{ k }}</k> <v>{{ v }}</v>)END</do>"),
    "nested parameters": NESTED + template('<do n="{{ f.name }}">{{ show(f.arguments) }}</do>'),
    "Python": template(
        "{{ f.name }}(PAIRS({{ k }}={{ v | tojson if v is string else v }}"
        "{{ ', ' if not loop.last }})END)",
        "<|a|>[",
        ", ",
        "]<|b|>",
    ),
    "quote markers": QUOTED + template("<|a|>run:{{ f.name }}{{ show(f.arguments) }}<|b|>"),
    "channels": template(
        " to=fns.{{ f.name }}<|on|>aside json<|is|>" + ARGUMENTS + "<|ask|>",
        between="<|go|>assistant",
        turn=CHANNELS,
    ),
}
WRITES_NO_CALLS = ("LFM2", "google-gemma-2", "ibm-granite", "microsoft-Phi", "Kimi-K2")
PUBLISHED = [name for name in SHARED if not name.startswith(WRITES_NO_CALLS)]
_PIECES = [*"a é\n\"'\\{}[]<,:7", "</p>", "</v>", "<think>", "</tool_call>", "true", "00731"]
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}


def renamed(source):
    """The same template, with other words in its tags."""
    tag = re.compile(r"(?<=[<|｜/\[])(think|tool_call|function|parameter|arg_|channel|TOOL_CALLS)")
    return tag.sub(lambda found: ("X" if found[0].isupper() else "x") + found[0][::-1], source)


def random_arguments(rng):
    def text():
        return "".join(rng.choices(_PIECES, k=rng.randrange(1, 6)))

    values = [text(), text(), rng.randrange(-9, 999), 1.5, True, [1, "b"], {"k": {"l": "m"}}]
    return {f"key_{n}": value for n, value in enumerate(rng.sample(values, rng.randrange(5)))}


def tool_for(arguments):
    types = {k: {"type": _TYPES.get(type(v), "object")} for k, v in arguments.items()}
    return {"name": "weather", "parameters": {"type": "object", "properties": types}}


def reply_to(chat, message):
    """The prompt and the reply that the template makes of `message`, as ids."""
    prompt = chat.encode([user("a"), message], tools=[])
    start = prompt.assistant_mask.index(1)
    pairs = zip(prompt.ids, prompt.assistant_mask, strict=True)
    return prompt.ids[:start], [id for id, bit in pairs if bit]


def check_calls_are_read_back(source, rounds):
    both, rng = pair(source), random.Random(0)
    for _ in range(rounds):
        arguments = random_arguments(rng)
        prompt, ids = reply_to(both.chat, calling(arguments))
        options = {"prompt": prompt, "tools": [tool_for(arguments)]}
        expected = (None, "", [("weather", arguments)], 0)
        assert brief(both.chat.parse(ids, **options)) == expected

        text = both.tok.decode(ids)
        for size in (1, rng.randrange(2, len(text))):
            parser = both.chat.parser(**options, stream_arguments=True)
            pieces = [text[n : n + size] for n in range(0, len(text), size)]
            events = [event for piece in pieces for event in parser.feed(piece)] + parser.finish()
            assert brief(to_message(events)) == expected
            deltas = [event.text for event in events if isinstance(event, ToolCallDelta)]
            assert json.loads("".join(deltas)) == arguments
        written = both.chat.format_tool_call("weather", arguments)
        assert brief(both.chat.parse(written, **options)) == expected
        assert "<" in str(arguments) or "call0" in text or written in text


@pytest.mark.parametrize("family", FAMILIES)
def test_a_random_call_is_read_back_however_it_is_cut(family):
    check_calls_are_read_back(FAMILIES[family], rounds=12)


@pytest.mark.parametrize("name", PUBLISHED)
def test_so_are_the_calls_of_published_templates(name):
    check_calls_are_read_back(source_of(name), rounds=2)
    if (other := renamed(source_of(name))) != source_of(name):
        check_calls_are_read_back(other, rounds=1)


@pytest.mark.parametrize("family", FAMILIES)
def test_reasoning_text_and_two_calls_are_kept_apart(family):
    chat = pair(FAMILIES[family]).chat
    text = "" if family in ("bare JSON", "channels") else "Wait."
    message = {**calling({"a": 1}, {}, content=text or None), "reasoning_content": "Hm."}
    calls = [("weather", {"a": 1}), ("weather", {})]
    assert brief(chat.parse(reply_to(chat, message)[1])) == ("Hm.", text, calls, 0)
    answer = assistant('{"name": "Yes"}', reasoning_content="Hm.")
    assert brief(chat.parse(reply_to(chat, answer)[1])) == ("Hm.", answer["content"], [], 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_that_is_cut_off_stays_in_the_text_as_a_problem(family):
    chat = pair(FAMILIES[family]).chat
    text = chat.format_tool_call("weather", {"city": "Oslo"}).partition("slo")[0]
    assert brief(chat.parse(text)) == (None, text, [], 1)
    assert chat.parser().finish() == []


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        ("00731", {"type": "string"}, "00731"),
        ("00731", {"type": "integer"}, 731),
        ("00731", None, "00731"),
        ("12", {"type": "string"}, "12"),
        ("12", {"enum": ["12"]}, "12"),
        ("12", None, 12),
        ("3.0", {"type": "integer"}, 3),
        ("True", {"type": "boolean"}, True),
        ("None", {"anyOf": [{"type": "string"}, {"type": "null"}]}, None),
        ("7", {"type": ["string", "null"]}, "7"),
        ("{'a': None}", {"type": "object"}, {"a": None}),
        ("many", {"type": "integer"}, "many"),
        ('"quoted"', None, '"quoted"'),
    ],
)
def test_the_schema_gives_a_bare_value_its_type(text, schema, value):
    tools = schema and [{"name": "f", "parameters": {"properties": {"a": schema}}}]
    parser = pair(FAMILIES["XML parameters"]).chat.parser(tools=tools)
    [call] = parser.feed(f"<run=f><p=a>{text}</p></run>")
    assert repr(call.arguments) == repr({"a": value})


def test_a_string_without_escapes_cannot_be_made_to_hold_more_than_itself():
    chat = pair(FAMILIES["XML parameters"]).chat
    with pytest.raises(InputError, match="read back"):
        chat.format_tool_call("f", {"a": "x\n</p>\n<p=b>\ny"})
    with pytest.raises(InputError, match=r"cannot hold <\|over\|>"):
        chat.format_tool_call("f", {"a": "<|over|>"})


def test_a_model_keeps_the_ids_that_it_writes():
    parser = pair(FAMILIES["JSON list"]).chat.parser()
    assert parser.feed('[RUN][{"tool": "f", "input": {}, "ref": "abc"}]') == [
        ToolCall("f", {}, "abc")
    ]


def test_an_answer_can_name_its_type():
    reply = '<|on|>voice <|as|>json<|is|>{"a": 1}<|over|>'
    assert brief(pair(FAMILIES["channels"]).chat.parse(reply)) == (None, '{"a": 1}', [], 0)


def test_channels_are_read_in_the_order_that_models_write():
    reply = (
        "<|on|>mind<|is|>Hm.<|pause|><|go|>assistant<|on|>aside<|is|>Wait.<|pause|>"
        '<|go|>assistant<|on|>aside to=fns.f <|as|>json<|is|>{"a": 1}<|ask|>'
    )
    assert brief(pair(FAMILIES["channels"]).chat.parse(reply)) == (
        "Hm.",
        "Wait.",
        [("f", {"a": 1})],
        0,
    )


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>Hm.<|end|>"
            "<|start|>assistant<|channel|>final<|message|>Yes.<|return|>",
        ),
        ("google-gemma-4-31B-it", "<|channel>thought\nHm.\n<channel|>Yes.<turn|>"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]Hm.[/THINK]Yes.</s>"),
        ("Cohere2MoE", "Hm.<|END_THINKING|><|START_TEXT|>Yes.<|END_TEXT|><|END_OF_TURN_TOKEN|>"),
        ("deepseek-ai-DeepSeek-V3.1", "Hm.</think>Yes.<｜end▁of▁sentence｜>"),
    ],
)
def test_published_reasoning(name, reply):
    for change in (str, renamed):
        both = pair(change(source_of(name)))
        for given in (change(reply), both.tok.encode(change(reply), add_special_tokens=False)):
            assert brief(both.chat.parse(given)) == ("Hm.", "Yes.", [], 0)


def test_a_template_that_cannot_run_in_a_sandbox_still_shows_its_calls():
    source = FAMILIES["JSON objects"].replace("<do>", "{% set _ = [].append(f) %}<do>")
    assert brief(pair(source).chat.parse('<do>{"name": "f"}</do>'))[2] == [("f", {})]


def test_a_syntax_that_is_only_taught_is_learned_from_the_lesson():
    lesson = 'Write <do>{"name": <name>, "arguments": <object>}</do>'
    plain = "{% for m in messages %}<|go|>{{ m.role }}:{{ m.content }}<|over|>{% endfor %}"
    assert pair(lesson + plain).chat.format_tool_call("f", {}).startswith('<do>{"name": "f"')
    with pytest.raises(UnsupportedError, match="no syntax for tool calls"):
        pair(plain).chat.parser(tools=[tool_for({})])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_damaged_reply_streams_as_it_parses(family):
    both, rng = pair(FAMILIES[family]), random.Random(0)
    message = {**calling({"a": "b", "c": [1]}, {}), "reasoning_content": "Hm."}
    ids = reply_to(both.chat, message)[1]
    for _ in range(20):
        a, b, c = sorted(rng.choices(range(len(ids)), k=3))
        damaged = [*ids[:a], *ids[c:], *ids[a:b], *ids[rng.choice([b, c]) :]]
        text = both.tok.decode(damaged)
        for whole, method in (damaged, "step"), (text, "feed"):
            parser = both.chat.parser()
            events = [event for one in whole for event in getattr(parser, method)(one)]
            assert brief(to_message(events + parser.finish())) == brief(both.chat.parse(whole))


@pytest.mark.parametrize("name", PUBLISHED)
def test_arguments_as_json_text_are_written_as_the_object_is(name):
    chat, arguments = pair(source_of(name)).chat, {"s": "x", "n": 1}
    of_text, of_object = (
        chat.render([user("a"), calling(given)], tools=[])
        for given in (json.dumps(arguments), arguments)
    )
    assert of_text == of_object
