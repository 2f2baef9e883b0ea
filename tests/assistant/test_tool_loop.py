import json
import threading
from typing import Literal

import pytest

from lexel.assistant import Assistant, ContextError, Options, ToolResult
from lexel.assistant.tool_loop import MAX_TOOL_ROUNDS, Tool
from lexel.errors import InputError
from tests.assistant.scripted import said, scripted, user


def divide(a: float, b: int = 1, style: Literal["exact", "round"] | None = None) -> float:
    """Divide two numbers.

    Args:
        a: The dividend,
            on two lines.
        b (int): The divisor.
    """
    return a / b


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def test_a_function_is_described_from_its_hints_and_docstring():
    assert Tool(divide).definition["function"] == {
        "name": "divide",
        "description": "Divide two numbers.",
        "parameters": {
            "type": "object",
            "properties": {
                "a": {"type": "number", "description": "The dividend, on two lines."},
                "b": {"type": "integer", "description": "The divisor."},
                "style": {"anyOf": [{"enum": ["exact", "round"]}, {"type": "null"}]},
            },
            "required": ["a"],
        },
    }


def test_nested_arguments_are_checked():
    def total(rows: list[dict[str, int]], note=""):
        return {"sum": sum(sum(row.values()) for row in rows)}

    tool = Tool(total)
    assert tool.call({"rows": [{"x": 1}, {"y": 2}], "note": [None]}) == '{"sum": 3}'
    assert tool.call({"rows": [{"x": "1"}]}).startswith("Error: rows must match")


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ({"a": 6, "b": 4}, "1.5"),
        ({"a": 6, "style": None}, "6.0"),
        ({}, "Error: divide needs the argument a"),
        ({"a": 1, "c": 1}, "Error: divide has no argument c"),
        ({"a": "6"}, "Error: a must match"),
        ({"a": 1, "b": True}, "Error: b must match"),
        ({"a": 1, "style": "other"}, "Error: style must match"),
        ({"a": 1, "b": 0}, "Error: ZeroDivisionError: division by zero"),
    ],
)
def test_what_goes_wrong_in_a_call_is_told_to_the_model(arguments, result):
    assert Tool(divide).call(arguments).startswith(result)


def test_functions_that_cannot_be_tools_are_refused(smollm3):
    def opaque(when: complex): ...
    def starred(*values): ...
    async def awaited(): ...

    assistant = Assistant(scripted(smollm3)[0], tools=[divide])
    for function, error in [(opaque, "JSON"), (starred, "by name"), (divide, "already")]:
        with pytest.raises(InputError, match=error):
            assistant.tool(function)
    for function in (awaited, lambda: 1, "divide"):
        with pytest.raises(TypeError):
            assistant.tool(function)


def test_tools_are_called_and_their_results_read(smollm3):
    model, backend = scripted(smollm3, call("divide", a=6, b=4) + call("exec", x="1"), "It is 1.5")
    assistant = Assistant(model, system="Be brief.", tools=[divide])
    events = list(assistant.stream("Go"))
    assert [event for event in events if isinstance(event, ToolResult)] == [
        ToolResult("divide", {"a": 6, "b": 4}, "1.5"),
        ToolResult("exec", {"x": "1"}, "Error: the tools are divide"),
    ]
    assert events[-1].text == "It is 1.5"
    roles = [message["role"] for message in assistant.messages]
    assert roles == ["system", "user", "assistant", "tool", "tool", "assistant"]
    assert "user\n1.5<|im_end|>" in backend.text
    assistant.clear()
    assert assistant.messages == [{"role": "system", "content": "Be brief."}]


def test_a_model_that_only_calls_tools_is_stopped(smollm3):
    model, _ = scripted(smollm3, *[call("divide", a=1)] * 20)
    events = list(Assistant(model, tools=[divide]).stream("Go"))
    assert sum(isinstance(event, ToolResult) for event in events) == MAX_TOOL_ROUNDS
    assert events[-1].finish_reason == "stop"


def test_a_call_in_a_reply_that_was_cut_short_is_not_made(smollm3):
    model, _ = scripted(smollm3, call("divide", a=1) + " word" * 50)
    assistant = Assistant(model, tools=[divide], options=Options(max_tokens=30))
    assert not any(isinstance(event, ToolResult) for event in assistant.stream("Go"))
    assert "tool_calls" not in assistant.messages[-1]


def test_no_tool_is_called_after_cancelling(smollm3):
    cancel, sent = threading.Event(), []

    def send(to: str):
        sent.append(to)
        cancel.set()

    model, _ = scripted(smollm3, call("send", to="a") + call("send", to="b"))
    assistant = Assistant(model, tools=[send])
    assert assistant.ask("Go", cancel=cancel).finish_reason == "cancelled"
    assert sent == ["a"]
    assert "cancelled" in assistant.messages[3]["content"]


def test_a_failed_or_dropped_turn_leaves_the_history_alone(smollm3):
    assistant = Assistant(scripted(smollm3, "Hello", "one two", context=200)[0])
    assistant.ask("Hi")
    with pytest.raises(ContextError):
        assistant.ask("word " * 200)
    next(assistant.stream("Count"))
    cancel = threading.Event()
    cancel.set()
    assert assistant.ask("Never mind", cancel=cancel).finish_reason == "cancelled"
    assert assistant.messages == [user("Hi"), said("Hello")]


def test_the_mode_can_be_set_for_one_message_and_suggestions_keep_it(smollm3):
    model, backend = scripted(smollm3, "Hm</think>Hello", " And then?", "Bye")
    assistant = Assistant(model)
    assert assistant.suggest() == []
    assert assistant.ask("Hi", thinking="on").thinking
    assert assistant.suggest() == ["And then?"]
    assert "Reasoning Mode: /think" in backend.text
    assert not assistant.ask("Thanks").thinking
    assert len(assistant.messages) == 4
