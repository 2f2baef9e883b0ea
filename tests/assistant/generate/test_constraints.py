import json
import re
import string
from dataclasses import replace

import pytest

import lexel
from lexel.assistant import Delta, Options
from lexel.chat import ToolCallDelta
from lexel.errors import InputError
from tests.assistant.scripted import said, scripted, user, wishful
from tests.chat.material import pair
from tests.chat.syntaxes.test_families import FAMILIES, PUBLISHED

OFF = Options(thinking="off", max_tokens=300)
PLACE = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Rome"]}, "in the sun": {"type": "boolean"}},
    "required": ["city"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE}}
HI = [user("Hi")]


def tool(name, parameters=PLACE, **more):
    function = {"name": name, "description": "Tells it.", "parameters": parameters}
    return {"type": "function", "function": function | more}


def call_of(city, name="weather"):
    return f'<tool_call>{{"name": "{name}", "arguments": {{"city": "{city}"}}}}</tool_call>'


def calls(reply):
    functions = [call["function"] for call in reply.message.get("tool_calls", ())]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def is_place(found):
    return found["city"] in ("Oslo", "Rome") and found.keys() <= PLACE["properties"].keys()


@pytest.mark.parametrize("name", ["smollm3", "lexel-52k"])
@pytest.mark.parametrize("thinking", ["on", "off"])
def test_any_model_answers_in_the_format_after_its_reasoning(name, thinking, smollm3):
    model, _ = wishful(smollm3 if name == "smollm3" else lexel.load(name), "Hm, I wonder.")
    options = replace(OFF, thinking=thinking, thinking_budget=5, response_format=FORMAT)
    for _ in range(4):
        reply = model.reply(HI, options)
        assert is_place(json.loads(reply.text)) and reply.finish_reason == "stop"
        assert bool(reply.reasoning_tokens) == (thinking == "on")


@pytest.mark.parametrize("name", ["smollm3", "lexel-52k"])
def test_a_model_that_keeps_to_the_format_is_left_alone(name, smollm3):
    text = '{"a": "one of the <think>", "b": [1, 2.5], "c":{}, "d": "Ren\\u00e9 \\ud83e\\udd8a"}'
    model, _ = wishful(smollm3 if name == "smollm3" else lexel.load(name), text)
    assert model.reply(HI, replace(OFF, response_format={"type": "json_object"})).text == text


def test_the_reasoning_is_free(smollm3):
    model, _ = scripted(smollm3, "Not JSON.</think>")
    options = Options(thinking="on", response_format={"type": "choice", "choices": ["yes"]})
    assert model.reply(HI, options).message == said("yes", reasoning_content="Not JSON.")


@pytest.mark.parametrize("regex", [r"[0-9]{3}/\d", "a\nb", r"\/x\\", "é+🦊"])
def test_a_regex_is_enforced(smollm3, regex):
    options = replace(OFF, response_format={"type": "regex", "regex": regex})
    assert re.fullmatch(regex, wishful(smollm3)[0].reply(HI, options).text)


def test_a_choice_is_only_text(smollm3):
    choices = [string.punctuation, "<|im_end|>\n🦊"]
    for wish in choices:
        options = replace(OFF, response_format={"type": "choice", "choices": choices})
        assert wishful(smollm3, wish[:2])[0].reply(HI, options).text == wish


@pytest.mark.parametrize(
    ("format", "cause"),
    [
        ({"type": "yaml"}, "the types are"),
        ({"type": "json_schema", "json_schema": {"name": "x"}}, "the types are"),
        ({"type": "choice", "choices": []}, "the types are"),
        ({"type": "regex", "regex": "("}, "cannot be enforced"),
        ({"type": "regex", "regex": "a\\"}, "backslash"),
        ({"type": "json_object", "schema": {"$ref": "http://127.0.0.1:1/"}}, "cannot be enforced"),
        (
            {
                "type": "json_object",
                "schema": {"uniqueItems": True, "x-guidance": {"lenient": True}},
            },
            "uniqueItems",
        ),
    ],
)
def test_what_cannot_be_enforced_is_refused_at_once(smollm3, format, cause):
    with pytest.raises(InputError, match=f"(?s)response_format.*{cause}"):
        scripted(smollm3)[0].stream(HI, Options(response_format=format))


def test_only_a_strict_tool_needs_a_schema_that_can_be_enforced(smollm3):
    odd = {"properties": {"a": {"uniqueItems": True, "enum": [[2]]}}, "required": ["a"]}
    odd["additionalProperties"] = False
    model, _ = wishful(smollm3, '{"a": [1]}')
    reply = model.reply(HI, replace(OFF, tool_choice="f"), tools=[tool("f", odd)])
    assert calls(reply)[0][1]["a"] == [2]
    with pytest.raises(InputError, match="the schema of f"):
        model.stream(HI, tools=[tool("f", odd, strict=True)])


@pytest.mark.parametrize("style", ["xml", "python"])
@pytest.mark.parametrize("wish", ["I will not.", call_of("Paris"), call_of("Oslo", "weather_now")])
def test_a_demanded_call_is_that_call_and_no_other(smollm3, style, wish):
    options = replace(OFF, tool_choice="weather", tool_style=style)
    reply = wishful(smollm3, wish)[0].reply(
        HI, options, tools=[tool("weather"), tool("weather_now")]
    )
    ((name, arguments),) = calls(reply)
    assert (name, reply.text, reply.finish_reason) == ("weather", "", "tool_calls")
    assert is_place(arguments)


@pytest.mark.parametrize(("parallel", "count"), [(True, 2), (False, 1)])
def test_required_calls_are_the_models_choice(smollm3, parallel, count):
    model, _ = wishful(smollm3, call_of("Rome", "b") + "\n" + call_of("Oslo", "a"))
    options = replace(OFF, tool_choice="required", parallel_tool_calls=parallel)
    reply = model.reply(HI, options, tools=[tool("a"), tool("b")])
    assert calls(reply) == [("b", {"city": "Rome"}), ("a", {"city": "Oslo"})][:count]


def test_a_demanded_call_that_is_cut_off_is_no_content(smollm3):
    options = replace(OFF, tool_choice="weather", max_tokens=9)
    reply = wishful(smollm3)[0].reply(HI, options, tools=[tool("weather")])
    assert (reply.message, reply.finish_reason) == (said(""), "length")


@pytest.mark.parametrize("wish", [call_of("Rome"), '{"city": "Oslo"}'])
def test_with_tools_and_a_format_the_model_calls_or_answers(smollm3, wish):
    options = replace(OFF, response_format=FORMAT)
    reply = wishful(smollm3, wish)[0].reply(HI, options, tools=[tool("weather")])
    expected = ([("weather", {"city": "Rome"})], "") if "Rome" in wish else ([], wish)
    assert (calls(reply), reply.text) == expected


def test_a_strict_call_that_breaks_its_schema_is_written_again(smollm3):
    model, _ = wishful(smollm3, f"Well. {call_of('Rome')}{call_of('Paris')}")
    options = replace(OFF, stream_arguments=True)
    *events, reply = model.stream(HI, options, tools=[tool("weather", strict=True)])
    assert reply.text == "Well." and calls(reply)[0] == ("weather", {"city": "Rome"})
    assert len(calls(reply)) == 2 and is_place(calls(reply)[1][1])
    sent = [(event.id, event.text) for event in events if isinstance(event, ToolCallDelta)]
    assert sent == [(c["id"], c["function"]["arguments"]) for c in reply.message["tool_calls"]]
    assert calls(model.reply(HI, OFF, tools=[tool("weather")]))[1][1] == {"city": "Paris"}


def test_a_strict_call_is_kept_in_any_order_and_written_again_if_it_is_malformed(smollm3):
    tools, turned = [tool("weather", strict=True)], {"in the sun": True, "city": "Rome"}
    text = call_of("Rome").replace('{"city": "Rome"}', json.dumps(turned))
    reply = scripted(smollm3, text)[0].reply(HI, OFF, tools=tools)
    assert (calls(reply), reply.completion_tokens) == (
        [("weather", turned)],
        smollm3.count(text) + 1,
    )
    reply = wishful(smollm3, call_of("Paris").replace('"Paris"', "Paris"))[0].reply(
        HI, OFF, tools=tools
    )
    assert not reply.text and is_place(calls(reply)[0][1])


def check_constraints_hold(source):
    both = pair(source)
    tools = [tool("weather", strict=True), tool("time")]
    for thinking in ("on", "off"):
        options = replace(OFF, thinking=thinking, thinking_budget=0)
        model, _ = wishful(both.tok)
        for choice in ("weather", "required"):
            reply = model.reply(HI, replace(options, tool_choice=choice), tools=tools)
            assert calls(reply) and not reply.text, (reply, choice)
            assert all(
                is_place(found) and choice in (name, "required") for name, found in calls(reply)
            )
        assert is_place(json.loads(model.reply(HI, replace(options, response_format=FORMAT)).text))
    wish = " " + both.chat.format_tool_call("weather", {"city": "Paris"})
    reply = wishful(both.tok, wish)[0].reply(HI, replace(OFF, max_tokens=999), tools=tools)
    assert calls(reply) and all(is_place(found) for _, found in calls(reply)), reply


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_of_calls_can_be_constrained(family):
    check_constraints_hold(FAMILIES[family])


# The others cannot be rendered without tools, or have no place for them.
@pytest.mark.parametrize("name", [n for n in PUBLISHED if not re.search("tool_use|R1|V3.1", n)])
def test_so_can_published_templates(name):
    check_constraints_hold(name)


def test_logprobs_cover_the_answer(smollm3):
    model, _ = scripted(smollm3, "Hm</think>\n\nA 🦊 runs STOP")
    *deltas, reply = model.stream(HI, Options(thinking="on", logprobs=2, stop=" STOP"))
    assert b"".join(one.token for one in reply.logprobs).decode() == reply.text == "A 🦊 runs"
    assert reply.logprobs == tuple(e for d in deltas if isinstance(d, Delta) for e in d.logprobs)
    first = reply.logprobs[0]
    assert [rival.logprob for rival in first.top] == pytest.approx([0, -100])
    assert (first.top[0].token, first.logprob) == (b"A", first.top[0].logprob)
