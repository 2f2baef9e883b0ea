"""Calls as Python code, as SmolLM3 writes them. The code is parsed, and never run.

<code>weather(city="Oslo")</code>
"""

import ast
import json
import keyword
import threading
import warnings
from typing import Any

from lexel.chat.syntaxes.call_syntax import CallSink, NamedCall, Parameters, WrittenSyntax
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading
from lexel.chat.syntaxes.delimiters import Delimiter, as_written, delimiter
from lexel.chat.syntaxes.literals import as_json, json_text
from lexel.errors import InputError

MAX_CHARACTERS = 1_000_000  # a syntax tree takes hundreds of bytes for each

_PARSING = threading.Lock()  # the filters of warnings belong to the whole process
_QUOTES = tuple(map(delimiter, ('"""', "'''", '"', "'")))
_COMMENT = delimiter("#")
_NEWLINE = Delimiter("\n", r"\n", r"\n", r"\Z")
_ESCAPE = Delimiter("\\", r"\\.", r"\\", r"\\?\Z")


class PythonCalls(WrittenSyntax):
    style = "python"
    tools_variable = "python_tools"
    is_code = True

    @property
    def has_escapes(self) -> bool:
        return True

    def write(self, name: str, arguments: dict[str, Any]) -> str:
        if not all(map(_is_name, name.split("."))):
            raise InputError('that is not a Python name; use the "xml" style')
        written = [
            f"{key}={value!r}" if _is_name(key) else f"**{ {key: value}!r}"
            for key, value in json.loads(json_text(arguments)).items()
        ]
        return f"{name}({', '.join(written)})"

    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        code: list[str] = []
        outside = signs = (*self.tails, *_QUOTES, _COMMENT)
        while (found := (yield from cursor.until(signs, code.append))) is not None:
            sign = found.delimiter
            if sign in self.tails:
                for name, arguments in _calls(as_written("".join(code)), sink.parameters):
                    sink.begin(name)
                    sink.write(json_text(arguments))
                return
            cursor.skip(found)
            code.append(found.text)
            if signs is not outside:
                signs = signs if sign is _ESCAPE else outside
            elif sign is _COMMENT:
                signs = (*self.tails, _NEWLINE)
            else:  # a newline ends a one-line string that was left open
                signs = (sign, _ESCAPE) if len(sign.frame) > 1 else (sign, _ESCAPE, _NEWLINE)
        raise ValueError(f"{self.opening} is never closed")


def _calls(body: str, parameters: Parameters) -> list[NamedCall]:
    if len(body) > MAX_CHARACTERS:
        raise ValueError(f"the code is longer than {MAX_CHARACTERS:,} characters")
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # such as for "\d"
            statements = ast.parse(body.strip()).body
        calls = [_call(statement, parameters) for statement in statements]
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("the code is not valid Python") from None
    if not calls:
        raise ValueError("the code is empty")
    if parameters and not all(name in parameters for name, _ in calls):
        raise ValueError("the code calls something that is not a tool")
    return calls


def _is_name(text: str) -> bool:
    # Python folds names outside ASCII, so they might be read back as others.
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _call(statement: ast.stmt, parameters: Parameters) -> NamedCall:
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call):
        raise ValueError("the code is more than plain calls")
    name = ast.unparse(call.func)
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError("the code is more than plain calls")
    names = parameters.get(name, ())
    if len(call.args) > len(names):
        raise ValueError(f"the call to {name:.60} has an argument without a name")
    pairs = [(key, _literal(value)) for key, value in zip(names, call.args, strict=False)]
    for argument in call.keywords:
        value = _literal(argument.value)
        if argument.arg is None and not isinstance(value, dict):
            raise ValueError("** is not followed by a dict")
        pairs += value.items() if argument.arg is None else [(argument.arg, value)]
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"the call to {name:.60} repeats an argument")
    return name, as_json(dict(pairs))


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("an argument is not a literal") from None
