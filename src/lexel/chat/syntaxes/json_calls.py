"""Calls as JSON objects in tags, as Hermes, Qwen and SmolLM3 write them.

<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>
"""

import json
from typing import Any, NoReturn

from lexel.chat.messages import read_arguments
from lexel.chat.syntaxes.call_syntax import NamedCall, Parameters, QuotedSyntax, as_json, json_text


class JsonCalls(QuotedSyntax):
    language = "JSON"
    padding = "\n"
    quotes = ('"',)

    def write(self, name: str, arguments: dict[str, Any]) -> str:
        return json_text({"name": name, "arguments": arguments})

    def start(self, name: str | None) -> str:
        named = "" if name is None else f' {json.dumps(name)}, "arguments":'
        return f'{self.opening}{self.padding}{{"name":{named}'

    def read(self, body: str, parameters: Parameters) -> list[NamedCall]:
        try:
            found = json.loads(body, parse_constant=_refuse)
        except json.JSONDecodeError as error:
            _refuse(error.msg.removesuffix(" at"))
        except RecursionError:
            raise ValueError("the call is nested too deeply") from None
        return list(map(_call, found if isinstance(found, list) and found else [found]))


def _call(call: object) -> NamedCall:
    if not isinstance(call, dict) or not isinstance(name := call.get("name"), str) or not name:
        raise ValueError("the call has no name")
    arguments = call.get("arguments", call.get("parameters", {}))
    return name, as_json(read_arguments(arguments, "the call"))


def _refuse(cause: str) -> NoReturn:
    raise ValueError(f"the call is not valid JSON ({cause})") from None
