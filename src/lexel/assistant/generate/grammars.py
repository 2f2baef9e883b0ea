"""What an answer must look like, as a grammar in llguidance's dialect of Lark."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.chat.syntaxes.delimiters import ID, INDEX, NAME
from lexel.errors import InputError

ANY_OBJECT = {"type": "object"}
MAX_CALLS = 16  # of one reply that must call

# With free whitespace, a model can fill its whole reply with it.
_JSON_STYLE: dict[str, object] = {
    "whitespace_flexible": False,
    "item_separator": ", ?",
    "key_separator": ": ?",
    "json_allow_general_unicode_escapes": True,  # or `\u00e9` would be forced into `\u007f`
}
_SPACE = r"/\s/?"


def json_rule(schema: object, *, lenient: bool = False) -> str:
    """`lenient` passes over the keywords that cannot be enforced."""
    if not isinstance(schema, Mapping):
        raise InputError("a JSON schema is an object")
    # This replaces the schema's own options, which could have a keyword passed over.
    style = _JSON_STYLE | {"lenient": lenient}
    return f"%json {json.dumps({**schema, 'x-guidance': style})}"


def answer_rule(response_format: Mapping[str, Any] | None) -> str | None:
    """None for free text."""
    match response_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:  # llama.cpp's clients add a schema
            return json_rule(response_format.get("schema") or ANY_OBJECT)
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            return json_rule(schema)
        case {"type": "regex", "regex": str(regex)}:
            return _regex(regex)
        case {"type": "choice", "choices": [_, *_] as choices} if {*map(type, choices)} == {str}:
            return f"({' | '.join(map(json.dumps, choices))})"
    raise InputError(
        'the types are "text", "json_object", "json_schema" (with "json_schema": {"schema": ...}), '
        '"regex" (with "regex") and "choice" (with a list of texts in "choices")',
        place="response_format",
    )


def reply_grammar(
    format: ReplyFormat,
    answer: str | None,
    calls: Mapping[str, str],
    syntax: CallSyntax,
    closing: str,
    is_parallel: bool,
) -> str:
    """Either the `answer`, or a call in `syntax`. `calls` has each tool's rule for arguments."""
    rules, choices = [], []
    if answer:
        opening = next((one.frame for one in format.grammar.text_openings), "")
        choices.append(f"{_fixed(opening, format)} answer")
        rules.append(f"answer: {answer}")
    if calls:
        id, forms = format.new_id(), []
        for n, (name, arguments) in enumerate(calls.items()):
            end = closing.replace(NAME, name).replace(ID, id).replace(INDEX, "0")
            before, after = (_fixed(text, format) for text in (syntax.start(name, id), end))
            forms.append(f'{before} " "? arguments{n} {after}')
            rules.append(f"arguments{n}: {arguments}")
        rules.append(f"call: {' | '.join(forms)}")
        # A second call has a block of its own, unless it would share a list or an id.
        repeats = is_parallel and syntax.is_tagged and not syntax.between and ID not in syntax.lead
        choices.append(f"call ({_SPACE} call){{0,{MAX_CALLS - 1}}}" if repeats else "call")
    return grammar_of(" | ".join(choices), rules)


def grammar_of(start: str, rules: Sequence[str] = ()) -> str:
    return "\n".join([f"start: {start}", *rules])


def _fixed(text: str, format: ReplyFormat) -> str:
    """Text of the template's, with each marker as its id."""
    items = []
    for n, part in enumerate(format.markers.any.split(text)):
        if n % 2:
            items.append(f"<[{format.markers.tokens[part].id}]>")
        elif n and part.lstrip().startswith("{"):  # models space an object from its tags freely
            items += [_SPACE, json.dumps(part.lstrip())]
        elif part.strip() == "}":
            items += ['"}"', _SPACE]
        elif part:
            items.append(json.dumps(part))
    return " ".join(items)


def _regex(regex: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        return {"/": r"\/", "\n": r"\n", "\r": r"\r", "\\\n": r"\n"}.get(found[0], found[0])

    if not regex or re.search(r"(?<!\\)(?:\\\\)*\\\Z", regex):
        raise InputError("the regex is empty, or ends in a lone backslash", place="response_format")
    return "/" + re.sub(r"(?s)\\.|[/\n\r]", escaped, regex) + "/"
