"""A family of calls needs one class and one line in the registry."""

import re

import pytest

from lexel.chat import Chat
from lexel.chat.syntaxes import FAMILIES
from lexel.chat.syntaxes.call_syntax import PROBE_ARGUMENTS, PROBE_KEY, PROBE_VALUE, CallSyntax
from lexel.chat.syntaxes.literals import json_text
from lexel.chat.syntaxes.parameter_calls import typed, types_of
from lexel.errors import UnsupportedError
from tests.chat.material import pair, tool
from tests.chat.parse.test_parser import brief
from tests.chat.syntaxes.test_families import template

SOURCE = template("<do>{{ f.name }}PAIRS(;{{ k }}=VALUE)END</do>")


class Settings(CallSyntax):
    """`<do>weather;city=Oslo;days=2</do>`, under any tags."""

    @classmethod
    def candidates(cls, examples):
        if (body := f";{PROBE_KEY}={PROBE_VALUE}") in examples.of(PROBE_ARGUMENTS):
            yield cls().framed(examples, PROBE_ARGUMENTS, body)

    def read_body(self, cursor, head, sink):
        pieces = []
        yield from cursor.until(self.tails, pieces.append)
        schemas = sink.parameters.get(head.slot("name"), {})
        settings = re.findall(r";(\w+)=([^;]*)", "".join(pieces))
        sink.begin(head.slot("name"))
        sink.write(json_text({k: typed(v, types_of(schemas.get(k))) for k, v in settings}))


def test_a_family_that_is_not_registered_is_refused():
    with pytest.raises(UnsupportedError, match="starts with <do>"):
        Chat(pair(SOURCE).tok).parser(tools=[tool()])


def test_a_registered_family_is_written_and_read():
    FAMILIES.append(Settings)
    try:
        chat = Chat(pair(SOURCE).tok)
        call = chat.format_tool_call("weather", arguments := {"city": "7", "days": 2})
        assert call == "<do>weather;city=7;days=2</do>"
        assert brief(chat.parse(call, tools=[tool()])) == (None, "", [("weather", arguments)], 0)
    finally:
        FAMILIES.remove(Settings)
