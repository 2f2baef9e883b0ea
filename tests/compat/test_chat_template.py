# ruff: noqa: B023 - each lambda is called before its loop goes on
import enum
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pytest
from transformers.utils import get_json_schema

from lexel import LexelError
from lexel.chat.tool_schema import tool_schema
from tests.compat.side_by_side import assert_both_refuse, assert_same, both, same_or_both_refuse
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
REASONED = [user("Why?"), assistant("Because", reasoning="Hm. ", tool_calls=None)]
PLAIN_CHATS = [
    TALK,
    TALK[:3],
    [TALK, TALK[:2]],
    [SimpleNamespace(messages=TALK[:2])],
    REASONED,
    [Turn("user", np.str_("Hi")), Turn("assistant", "Yes")],
]
# Some templates refuse these.
RICH_CHATS = [
    [{"role": "system", "content": "See docs/thinking.md /no_think"}, *TALK[:2]],
    [
        user("Rain?"),
        assistant("", tool_calls=[CALL]),
        {"role": "tool", "content": "No", "tool_call_id": "abcdefghi"},
    ],
    [
        user([{"type": "text", "text": "A"}]),
        assistant([{"type": "text", "text": "B "}, {"x": object()}]),
    ],
    [user("Hi"), assistant(None)],
]
OPTIONS = [
    {},
    {"tokenize": False, "add_generation_prompt": True, "enable_thinking": np.False_},
    {"tokenize": False, "tools": [weather], "documents": [{"title": "T", "text": "x"}]},
    {"return_dict": False, "xml_tools": [get_json_schema(weather)]},
    {"continue_final_message": True, "tokenize": False},
    {"return_assistant_tokens_mask": True},
    {"return_assistant_tokens_mask": True, "padding": True, "return_tensors": "pt"},
    {"truncation": True, "max_length": 30, "tokenizer_kwargs": {"return_offsets_mapping": True}},
    {"sanitize_control_tokens": True},
    {"sanitize_control_tokens": True, "padding": True, "return_tensors": "np"},
    {"sanitize_control_tokens": True, "truncation": True, "max_length": 9},
]
ECHO = (
    "{{ eos_token }}{% for m in messages %}{% generation %}{{ m | tojson }}{% endgeneration %} "
    "{{ m.reasoning_content }}|{{ m.content | trim }}{% endfor %}"
)


def applying(chat, options):
    """A call for the `assert_` functions, and a note that names it."""
    return lambda t: t.apply_chat_template(chat, **options), f"{chat} {options}"


def share_of_results(tokenizers, options_list):
    """Compare every chat. The plain ones must give a result; this is the share of the rich."""
    for chat, options in product(PLAIN_CHATS, options_list):
        assert_same(tokenizers, *applying(chat, options))
    cases = product(RICH_CHATS, options_list)
    return fmean(same_or_both_refuse(tokenizers, *applying(*case)) for case in cases)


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
    assert share_of_results(both(model, **attributes), OPTIONS) >= 0.5


def test_published_templates():
    shares, continued = [], 0
    for path in sorted(shared("templates").glob("*.jinja")):
        tokenizers = both(SMOLLM2, chat_template=path.read_text())
        needed = {"tools": [weather]} if path.stem.endswith("tool_use") else {}
        shares.append(share_of_results(tokenizers, [OPTIONS[n] | needed for n in (1, 2, 4)]))
        # Only a template that writes reasoning can continue it.
        continuing = applying(REASONED, {"continue_final_message": "reasoning_content"} | needed)
        continued += same_or_both_refuse(tokenizers, *continuing)
    assert fmean(shares) > 0.5 and continued >= 5


def test_reasoning_can_be_continued():
    options = {"continue_final_message": "reasoning_content"}
    assert_same(both(SMOLLM2, chat_template=ECHO), *applying(REASONED, options))


@pytest.mark.parametrize(
    ("chat", "options"),
    [
        ([], {}),
        (["Hi"], {}),
        (TALK, {"continue_final_message": "reasoning_content"}),
        (REASONED, {"continue_final_message": "reasoning_content"}),
        ([user("Hi"), assistant(None)], {"continue_final_message": True}),
        (TALK, {"continue_final_message": True, "add_generation_prompt": True}),
        (TALK, {"return_assistant_tokens_mask": True, "tokenize": False}),
    ],
)
def test_what_both_refuse(chat, options):
    assert_both_refuse(both(SMOLLM3), *applying(chat, options))


def test_choosing_a_template():
    tokenizers = both(SMOLLM2, chat_template={"a": "A", "b": "B"})
    for choice in ("b", "{{ 1 + 1 }}"):
        assert_same(tokenizers, lambda t: t.apply_chat_template(TALK, chat_template=choice))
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
