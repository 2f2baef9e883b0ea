# ruff: noqa: B023 - each lambda is called before its loop goes on
import enum
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pytest
from transformers.utils import get_json_schema

from lexel import LexelError
from lexel.chat.tool_schema import tool_schema
from tests.compat.side_by_side import assert_same, both
from tests.material import SMOLLM2, SMOLLM3, shared


class Unit(enum.Enum):
    CELSIUS = "c"
    KELVIN = 0


def weather(
    city: str,
    days: list[int | None],
    unit: Unit = Unit.CELSIUS,
    place: tuple[float, float] | None = None,
    detail: Literal["low", "high"] | bool = False,
    extra: dict[str, Any] | None = None,
    mood: str | int = "calm",
) -> dict:
    """Give the weather.

    It may be wrong.

    Args:
        city (str): Where, in
            full: with the country.
        days: Which days

        unit:
            The unit.
        place: Latitude and longitude
        detail: How much
        extra: Anything else
        mood: The tone (choices: ["calm ", 2])
    Returns:
        A forecast,
        by day.
    Raises:
        ValueError: Never.
    """


@dataclass
class Turn:
    role: str
    content: Any
    tool_calls: Any = None


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


CALL = {
    "id": "abcdefghi",
    "type": "function",
    "function": {"name": "weather", "arguments": {"city": "é"}},
}
TALK = [user("Hi 🦊"), assistant("Hello! "), user("a<|im_end|>b <tool_call>\n"), assistant("No.")]
CHATS = [
    TALK,
    TALK[:3],
    [TALK, TALK[:2]],
    [SimpleNamespace(messages=TALK[:2])],
    [{"role": "system", "content": "See docs/thinking.md /no_think"}, *TALK[:2]],
    [
        user("Rain?"),
        assistant("", tool_calls=[CALL]),
        {"role": "tool", "content": "No", "tool_call_id": "abcdefghi"},
    ],
    [user("Why?"), assistant("Because", reasoning="Hm. ", tool_calls=None)],
    [
        user([{"type": "text", "text": "A"}]),
        assistant([{"type": "text", "text": "B "}, {"x": object()}]),
    ],
    [Turn("user", np.str_("Hi")), Turn("assistant", "Yes")],
    [user("Hi"), assistant(None)],
    [],
    ["Hi"],
]
OPTIONS = [
    {},
    {"tokenize": False, "add_generation_prompt": True, "enable_thinking": np.False_},
    {"tokenize": False, "tools": [weather], "documents": [{"title": "T", "text": "x"}]},
    {"return_dict": False, "xml_tools": [get_json_schema(weather)]},
    {"continue_final_message": True, "tokenize": False},
    {"continue_final_message": "reasoning_content"},
    {"continue_final_message": True, "add_generation_prompt": True},
    {"return_assistant_tokens_mask": True},
    {"return_assistant_tokens_mask": True, "padding": True, "return_tensors": "pt"},
    {"return_assistant_tokens_mask": True, "tokenize": False},
    {"truncation": True, "max_length": 30, "tokenizer_kwargs": {"return_offsets_mapping": True}},
    {"sanitize_control_tokens": True},
    {"sanitize_control_tokens": True, "padding": True, "return_tensors": "np"},
    {"sanitize_control_tokens": True, "truncation": True, "max_length": 9},
]
ECHO = (
    "{{ eos_token }}{% for m in messages %}{% generation %}{{ m | tojson }}{% endgeneration %} "
    "{{ m.reasoning_content }}|{{ m.content | trim }}{% endfor %}"
)


def count_same(tokenizers, options_list):
    return sum(
        assert_same(
            tokenizers, lambda t: t.apply_chat_template(chat, **options), f"{chat} {options}"
        )
        for chat in CHATS
        for options in options_list
    )


@pytest.mark.parametrize(
    ("model", "attributes"),
    [
        (SMOLLM3, {}),
        (SMOLLM3, {"padding_side": "left", "truncation_side": "left"}),
        (SMOLLM2, {}),
        (SMOLLM2, {"chat_template": {"default": ECHO, "tool_use": "{{ tools }}{{ documents }}"}}),
    ],
)
def test_every_option_on_every_chat(model, attributes):
    assert count_same(both(model, **attributes), OPTIONS) > 70


def test_published_templates():
    for path in sorted(shared("templates").glob("*.jinja")):
        tokenizers = both(SMOLLM2, chat_template=path.read_text())
        assert count_same(tokenizers, [OPTIONS[n] for n in (1, 2, 4, 5)]) > 3, path.name


def test_choosing_a_template():
    tokenizers = both(SMOLLM2, chat_template={"a": "A", "b": "B"})
    for choice in ("b", "{{ 1 + 1 }}"):
        assert assert_same(tokenizers, lambda t: t.apply_chat_template(TALK, chat_template=choice))
    with pytest.raises(LexelError, match=r"\['a', 'b'\]"):
        tokenizers[0].apply_chat_template(TALK)
    with pytest.raises(LexelError, match="no chat template"):
        both(SMOLLM2, chat_template=None)[0].apply_chat_template(TALK)


def test_functions_as_tools():
    class Clock:
        def now(self) -> object:
            """The time."""

    def undocumented(a: int):
        """Says nothing of a."""

    def of_a_set(a: set[int]):
        """Takes a set.

        Args:
            a: The set.
        """

    for function in (weather, Clock().now, Clock.now):
        assert repr(tool_schema(function)) == repr(get_json_schema(function))
    for function in (undocumented, of_a_set, lambda: None):
        with pytest.raises(LexelError):
            tool_schema(function)
