"""Writing one tool call as text, for `Chat.format_tool_call`."""

import json
import re
from functools import partial

from lexel.chat.messages import read_arguments
from lexel.chat.render.bound_template import Behaviour
from lexel.chat.render.markers import Markers, any_of
from lexel.chat.render.notes import SHIELD, map_strings
from lexel.chat.syntaxes import unreadable, usual_syntax
from lexel.chat.syntaxes.call_syntax import WrittenSyntax
from lexel.chat.syntaxes.literals import in_string, json_text
from lexel.errors import InputError, UnsupportedError, located

_SHIELDED = re.compile(rf"(\\u[0-9a-f]{{4}})?(?(1)|(.)){SHIELD}", re.DOTALL)


def write_call(
    behaviour: Behaviour, markers: Markers, name: str, arguments: object, style: str
) -> str:
    usual = usual_syntax(style)
    if not isinstance(name, str):
        raise TypeError(f"the name of a tool is a str, not {type(name).__name__}")
    if not name.strip():
        raise InputError("the name of a tool cannot be empty")
    place = f"the call to {name!r:.60}"
    given = read_arguments(arguments, place)
    layout = behaviour.layout
    syntax = behaviour.syntaxes.get(style)
    if syntax is None and behaviour.calls.takes_calls and not usual.is_code:
        raise UnsupportedError(unreadable("tool calls", layout.first_call_tag))
    syntax = syntax or usual

    # A shield shows where data spells a tag, so that it is escaped, and not taken for the end.
    own = [syntax.opening, syntax.tail.strip()] if syntax.is_tagged else []
    tags = re.compile(f"(?={markers.regex}|{any_of(filter(_is_tag, [*own, *layout.ends]))}).")
    try:
        given = json.loads(json_text(given))
        shown, shielded = map_strings(partial(tags.sub, rf"\g<0>{SHIELD}"), (name, given))
        if syntax is layout.calls:
            text = layout.write_call(in_string(shown), shielded)
        elif isinstance(syntax, WrittenSyntax):
            text = syntax.head + syntax.write(shown, shielded) + syntax.tail
        else:
            raise UnsupportedError(
                "a response_template says how to read a call, not how to write one"
            )
    except InputError as error:
        raise located(error, place) from None

    if syntax.has_escapes:
        text = _SHIELDED.sub(lambda found: found[1] or f"\\u{ord(found[2]):04x}", text)
    else:
        text = text.replace(SHIELD, "")
        if held := behaviour.boundary_shield.markers & {*markers.any.findall(f"{name} {given}")}:
            raise InputError(f"{place} cannot hold {min(held)}, since its syntax has no escapes")
    if not syntax.reads_back(text, [(name, given)]):
        raise InputError(f"{place} cannot be written so that its name and arguments are read back")
    return text


def _is_tag(text: str) -> bool:
    return text.startswith("<")
