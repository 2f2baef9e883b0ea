"""The settings of one reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, get_origin, get_type_hints

from msgspec import Meta

from lexel._support.validation import validated
from lexel.errors import InputError

Thinking = Literal["auto", "on", "off"]
_Count = Annotated[int, Meta(ge=0)]
_Probability = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_StopString = Annotated[str, Meta(min_length=1, max_length=1000)]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The settings of a reply. A sampling setting left at None takes the model's default."""

    thinking: Thinking = "auto"
    thinking_budget: _Count | None = 2048  # tokens, after which Lexel closes the reasoning
    max_tokens: Annotated[int, Meta(ge=1)] | None = None  # with reasoning; None fills the window
    stop: Annotated[Sequence[_StopString], Meta(max_length=32)] = ()  # left out of the answer
    tool_style: Literal["xml", "python"] = "xml"
    tool_choice: str = "auto"  # or "none", "required", or the name of the tool to call
    continue_final_message: bool = False  # the reply is the rest of the assistant's last message
    seed: Annotated[int, Meta(ge=-(2**63))] | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None  # 0 takes the likeliest token
    top_p: _Probability | None = None
    top_k: _Count | None = None  # 0 is no limit
    min_p: _Probability | None = None
    repetition_penalty: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None

    def __post_init__(self) -> None:
        stop = (self.stop,) if isinstance(self.stop, str) else tuple(self.stop)
        object.__setattr__(self, "stop", stop)
        for name, bounded in Options.__annotations__.items():
            _check(name, getattr(self, name), _TYPES_WITHOUT_BOUNDS[name], bounded)
        if self.seed is not None and self.seed >= 2**64:  # too large a bound for msgspec
            raise InputError("expected `int` < 2**64", place="seed")


_TYPES_WITHOUT_BOUNDS = get_type_hints(Options)


def check_number(name: str, value: object, kind: type, low: float, high: float) -> None:
    _check(name, value, kind, Annotated[kind, Meta(ge=low, le=high)])


def _check(name: str, value: object, kind: Any, bounded: Any) -> None:
    """Raise TypeError unless `value` is a `kind`, and InputError unless it is also `bounded`."""
    value = float(value) if isinstance(value, float) else value  # msgspec refuses NumPy's floats
    if isinstance(value, Decimal):  # msgspec takes it for a float, but NumPy cannot sample with it
        raise TypeError(f"{name} cannot be a Decimal")
    if get_origin(kind) is not Literal:  # any wrong choice is an InputError
        try:
            validated(value, kind, name, InputError)
        except InputError as mistake:
            raise TypeError(*mistake.args) from None
    validated(value, bounded, name, InputError)
