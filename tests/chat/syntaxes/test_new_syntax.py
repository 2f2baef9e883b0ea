"""A syntax for calls needs one class and one line in the registry."""

import json
import re

import pytest

from lexel.chat import Chat, Text, ToolCall
from lexel.chat.syntaxes import CALL_SYNTAXES
from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.errors import InputError, UnsupportedError
from tests.chat.material import OWN, calling, pair, tool, user


class Settings(CallSyntax):
    """`weather;city=Oslo;days=2`, where only a parameter's schema says that it is a number."""

    language = "settings"

    def write(self, name, arguments):
        return ";".join([name, *(f"{key}={value}" for key, value in arguments.items())])

    def read(self, body, parameters):
        if not re.fullmatch(r"\w+(;\w+=[^;=]*)*", body):
            raise ValueError("the call is not a name and settings")
        name, *settings = body.split(";")
        arguments = dict(setting.split("=") for setting in settings)
        for key, schema in parameters.get(name, {}).items():
            if key in arguments and schema["type"] == "integer":
                arguments[key] = int(arguments[key])
        return [(name, arguments)]


# It has the tags of the JSON syntax, so only what stands between them tells the two apart.
WRITES_SETTINGS = OWN["reasoning"].replace(
    "call.function | tojson + '</tool_call>' }}",
    "call.function.name }}{% for k, v in call.function.arguments.items() %};{{ k }}={{ v }}"
    "{% endfor %}</tool_call>",
)
TEACHES_SETTINGS = "{# <do> #}" + OWN["marked"]
ARGUMENTS = {"city": "007", "days": 2}
TOOLS = [tool()]
TOOLS[0]["function"]["parameters"]["properties"]["days"] = {"type": "integer"}


@pytest.fixture
def registered():
    before = list(CALL_SYNTAXES)
    CALL_SYNTAXES.extend([Settings("<tool_call>", "</tool_call>"), Settings("<do>", "</do>")])
    yield
    CALL_SYNTAXES[:] = before


def test_an_opening_tag_alone_does_not_choose_a_syntax():
    with pytest.raises(UnsupportedError, match="starts with <tool_call>"):
        Chat(pair(WRITES_SETTINGS).tok).parser(tools=TOOLS)


@pytest.mark.parametrize(
    ("source", "tag"), [(WRITES_SETTINGS, "tool_call"), (TEACHES_SETTINGS, "do")], ids=["1", "2"]
)
def test_a_registered_syntax_writes_streams_and_parses(registered, source, tag):
    tok = pair(source).tok
    chat = Chat(tok)
    call = chat.format_tool_call("weather", ARGUMENTS)
    assert call == f"<{tag}>weather;city=007;days=2</{tag}>"
    assert call in chat.render([user("Rain?"), calling(ARGUMENTS)])

    [parsed] = chat.parse(call, tools=TOOLS)["tool_calls"]
    assert json.loads(parsed["function"]["arguments"]) == ARGUMENTS
    expected = [ToolCall("weather", ARGUMENTS, parsed["id"]), Text("!")]
    for pieces in [*([call[:n], call[n:]] for n in range(len(call))), list(call)]:
        parser = chat.parser(tools=TOOLS)
        ids = [id for piece in [*pieces, "!"] for id in tok.encode(piece, add_special_tokens=False)]
        assert [event for id in ids for event in parser.step(id)] == expected

    assert chat.parse(f"<{tag}>?</{tag}>")["problems"] == ["the call is not a name and settings"]
    with pytest.raises(InputError, match="cannot hold"):
        chat.format_tool_call("weather", {"city": f"</{tag}>"})


def test_a_template_keeps_the_syntax_that_it_writes(registered):
    chat = Chat(pair("reasoning").tok)
    assert chat.format_tool_call("f", {}) == '<tool_call>{"name": "f", "arguments": {}}</tool_call>'


def test_reasoning_is_read_in_the_tags_that_the_template_writes():
    source = "{# not <think> #}" + OWN["reasoning"].replace("'<think>' +", "'[THINK]' +")
    chat = pair(source.replace("+ '</think>", "+ '[/THINK]")).chat
    assert chat.parse("[THINK]Hm.[/THINK]Yes.")["reasoning_content"] == "Hm."
