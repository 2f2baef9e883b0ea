"""How one reply is generated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from lexel.errors import InputError

Thinking = Literal["auto", "on", "off"]

MAX_STOPS = 32
MAX_STOP_LENGTH = 1000

_CHOICES = {"thinking": ("auto", "on", "off"), "tool_style": ("xml", "python")}
_RANGES: dict[str, tuple[type, float, float]] = {
    "thinking_budget": (int, 0, math.inf),
    "max_tokens": (int, 1, math.inf),
    "seed": (int, -(2**63), 2**64 - 1),
    "temperature": (float, 0, 100),
    "top_p": (float, 0, 1),
    "top_k": (int, 0, math.inf),
    "min_p": (float, 0, 1),
    "repetition_penalty": (float, 0.01, 100),
    "presence_penalty": (float, -2, 2),
    "frequency_penalty": (float, -2, 2),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of a reply. A sampling setting left at None takes the model's default."""

    thinking: Thinking = "auto"
    thinking_budget: int | None = 2048  # tokens, after which the block is closed for the model
    max_tokens: int | None = None  # reasoning included; None is whatever the window has left
    stop: Sequence[str] = ()  # texts that end the answer and are left out of it
    tool_style: Literal["xml", "python"] = "xml"
    tool_choice: str = "auto"  # or "none", "required", or the name of the tool to call
    seed: int | None = None
    temperature: float | None = None  # 0 always takes the likeliest token
    top_p: float | None = None
    top_k: int | None = None  # 0 is no limit
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
        for name, (kind, low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None:
                check_number(name, value, kind, low, high)
        stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)
        if not all(isinstance(text, str) for text in (*stop, self.tool_choice)):
            raise TypeError("stop and tool_choice must be text")
        if len(stop) > MAX_STOPS or not all(0 < len(text) <= MAX_STOP_LENGTH for text in stop):
            raise InputError(
                f"stop takes at most {MAX_STOPS} texts of 1 to {MAX_STOP_LENGTH:,} characters"
            )
        object.__setattr__(self, "stop", stop)


def check_number(name: str, value: object, kind: type, low: float, high: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or (kind is int and not isinstance(value, int))
    ):
        expected = "an integer" if kind is int else "a number"
        raise TypeError(f"{name} must be {expected}, not {type(value).__name__}")
    if not low <= value <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} is {value}; it must be {bounds}")
