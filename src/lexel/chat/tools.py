"""Writing and reading one tool call, as JSON or as Python."""

import ast
import json
import keyword
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from lexel.chat.messages import plain_data, read_arguments
from lexel.errors import InputError, UnsupportedError

TAGS = {"xml": ("<tool_call>", "</tool_call>"), "python": ("<code>", "</code>")}
MAX_PYTHON_CHARACTERS = 1_000_000  # a syntax tree takes hundreds of bytes for each

_PARSING = threading.Lock()  # the filters of warnings belong to the whole process

NamedCall = tuple[str, dict[str, Any]]


def check_style(style: object) -> None:
    if not isinstance(style, str) or style not in TAGS:
        raise UnsupportedError(
            f'unknown tool style {style!r:.40}; the styles are "xml" and "python"'
        )


def call_body(name: str, arguments: object, style: str) -> str:
    """What stands between a call's tags."""
    check_style(style)
    if not isinstance(name, str):
        raise TypeError(f"the name of a tool is a str, not {type(name).__name__}")
    if not name.strip():
        raise InputError("the name of a tool cannot be empty")
    place = f"the call to {name!r:.60}"
    call = {"name": name, "arguments": read_arguments(arguments, place)}
    try:
        text = json.dumps(call, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{place}: the arguments are not JSON ({error})") from None
    if style == "xml":
        return text
    if not all(map(_is_name, name.split("."))):
        raise InputError(f'{place}: that is not a Python name; use the "xml" style')
    written = [
        f"{key}={value!r}" if _is_name(key) else f"**{ {key: value}!r}"
        for key, value in json.loads(text)["arguments"].items()
    ]
    return f"{name}({', '.join(written)})"


def _is_name(text: str) -> bool:
    # Python folds names outside ASCII, so they might be read back as others.
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def read_json_calls(body: str) -> list[NamedCall]:
    """The calls in a `<tool_call>` block; a ValueError says why there are none."""
    try:
        found = json.loads(body, parse_constant=_refuse_constant)
    except json.JSONDecodeError as error:
        raise ValueError(f"the call is not valid JSON ({error.msg.removesuffix(' at')})") from None
    except RecursionError:
        raise ValueError("the call is nested too deeply") from None
    calls = []
    for call in found if isinstance(found, list) and found else [found]:
        if not isinstance(call, dict) or not isinstance(name := call.get("name"), str) or not name:
            raise ValueError("the call has no name")
        arguments = call.get("arguments", call.get("parameters", {}))
        calls.append((name, _as_json(read_arguments(arguments, "the call"))))
    return calls


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"the call is not valid JSON ({name})")


def read_python_calls(body: str, parameters: Mapping[str, Sequence[str]]) -> list[NamedCall]:
    """The calls in a `<code>` block, which is parsed and never run.

    `parameters` gives the names of each tool's positional arguments.
    """
    if len(body) > MAX_PYTHON_CHARACTERS:
        raise ValueError(f"the code is longer than {MAX_PYTHON_CHARACTERS:,} characters")
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):  # such as for "\d"
            statements = ast.parse(body.strip()).body
        if not statements:
            raise ValueError("the code is empty")
        return [_python_call(statement, parameters) for statement in statements]
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("the code is not valid Python") from None


def _python_call(statement: ast.stmt, parameters: Mapping[str, Sequence[str]]) -> NamedCall:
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
    return name, _as_json(dict(pairs))


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("an argument is not a literal") from None


def _as_json(arguments: dict[str, Any]) -> Any:
    try:
        text = json.dumps(plain_data(arguments, "the call"), allow_nan=False, ensure_ascii=False)
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16"))
    except (TypeError, ValueError):
        raise ValueError("an argument has no JSON form") from None


def schema_of(tool: object) -> Mapping[str, Any]:
    """The part of a tool's definition that holds its name, with or without OpenAI's wrapper."""
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    return function if isinstance(function, dict) else {}


def parameter_names(tools: Sequence[object]) -> dict[str, list[str]]:
    names = {}
    for schema in map(schema_of, tools):
        parameters = schema.get("parameters")
        properties = parameters.get("properties") if isinstance(parameters, dict) else None
        if isinstance(schema.get("name"), str):
            names[schema["name"]] = list(properties) if isinstance(properties, dict) else []
    return names
