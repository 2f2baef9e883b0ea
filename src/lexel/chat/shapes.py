"""The shapes in which data sets store a conversation, each turned into OpenAI-style messages.

Only what tells the shapes apart is checked here. `Chat.encode` checks the messages themselves.
"""

import json
import logging
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lexel._support.arguments import kind_of
from lexel.chat.messages import ROLES
from lexel.errors import InputError

Record = Mapping[str, Any]

UNSCORED = -100  # the label of an id that the loss ignores
MESSAGES = "messages"  # the usual field of a conversation, and the name of that shape
_SHAREGPT, _ALPACA = "ShareGPT", "Alpaca"
_COMPLETION, _PREFERENCE = "prompt and completion", "preference pairs"

# A record fits a shape if it has all of these fields.
_FIELDS = {
    MESSAGES: (MESSAGES,),
    _SHAREGPT: ("conversations",),
    _ALPACA: ("instruction", "output"),
    _COMPLETION: ("prompt", "completion"),
    _PREFERENCE: ("chosen", "rejected"),
}
# These names are common beside the other shapes, so they count only where none of those fits.
_RARER_FIELDS = {
    _SHAREGPT: ("conversation",),
    _ALPACA: ("instruction", "response"),
    _COMPLETION: ("prompt", "response"),
}
SHAPE_FIELDS = frozenset[str]().union(*_FIELDS.values(), *_RARER_FIELDS.values())

_PROMPTS = ("prompt", "question", "instruction", "conversations", "input")  # of a preference pair
_MATERIAL = ("input", "context")  # what a question is about

_ROLES = {"human": "user", "observation": "tool", "function": "tool", "function_response": "tool"}
_ROLES |= dict.fromkeys(["gpt", "chatgpt", "bing", "bard", "model", "function_call"], "assistant")
_SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")  # as in Anthropic's HH-RLHF

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Example:
    """What a record holds, whatever its shape."""

    shape: str
    prompt: Sequence[Any]  # only context, even what the assistant says in it
    answer: Sequence[Any]  # the rest; of a preference pair, the chosen one
    rejected: Sequence[Any] | None = None

    def messages(self) -> list[Any]:
        context = [one | {"weight": 0} if _role(one) == "assistant" else one for one in self.prompt]
        return [*context, *self.answer]


def example_of(record: Record, field: str | None = None) -> Example | None:
    """None if the record has no known shape. A `field` names the messages, or one shape's field."""
    fits = _fits(record, _FIELDS) or _fits(record, _RARER_FIELDS)
    if field is not None:
        if field not in record:
            return None
        fits = {shape: names for shape, names in fits.items() if field in names}
        turns = _turns(record[field])
        if not fits or (turns and field in ("chosen", "prompt") and _role(turns[0]) != "assistant"):
            fits = {MESSAGES: (field,)}
    elif not fits and MESSAGES in record:
        fits = {MESSAGES: (MESSAGES,)}
    # UltraFeedback repeats the chosen conversation as `messages`, so both shapes say the same.
    if fits.keys() == {MESSAGES, _PREFERENCE} and record[MESSAGES] == record["chosen"]:
        del fits[_PREFERENCE]
    if fits.keys() == {_SHAREGPT, _PREFERENCE} and _ends_in_question(record["conversations"]):
        del fits[_SHAREGPT]  # it is only the pair's prompt, as in LLaMA-Factory
    if len(fits) > 1:
        each = [f"{shape} ({', '.join(map(json.dumps, names))})" for shape, names in fits.items()]
        raise InputError(
            f"the record fits two shapes, {each[0]} and {each[1]}; drop the fields of one, or "
            "name a field of the other with --field",
            option="field",
        )
    if not fits:
        return None
    ((shape, names),) = fits.items()
    example = _READERS[shape](record, *names)
    first = next(iter(example.prompt or example.answer), None)
    # OpenAI's shape has no such field, so beside its messages the name may mean anything.
    is_openais = example.shape == MESSAGES and (shape == MESSAGES or field is not None)
    rules = next((name for name in ("system", "system_prompt") if _is_filled(record.get(name))), "")
    if not is_openais and rules and _role(first) != "system":
        return replace(example, prompt=[*_said("system", record, rules), *example.prompt])
    return example


def has_shape(names: Collection[str]) -> bool:
    """Whether a record with fields of these names looks like a conversation."""
    shapes = (*_FIELDS.values(), *_RARER_FIELDS.values())
    return any(all(name in names for name in fields) for fields in shapes)


def announce(shape: str, source: str) -> None:
    """Say which shape was recognised, unless it is the one that needs no converting."""
    if shape != MESSAGES:
        _log.warning("reading %s as %s", source, shape, extra={"is_notice": True})


def without_padding(value: Any) -> Any:
    """Arrow gives each object the keys of all others in its column, with null for their value."""
    if isinstance(value, dict):
        return {key: without_padding(item) for key, item in value.items() if item is not None}
    return list(map(without_padding, value)) if isinstance(value, list) else value


def is_message(value: object) -> bool:
    return isinstance(value, dict) and ("role" in value or ("from" in value and "value" in value))


def _fits(record: Record, table: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    return {
        shape: names
        for shape, names in table.items()
        if all(record.get(name) is not None for name in names)
        and (len(names) > 1 or _listed(record[names[0]]) is not None)
    }


def _is_filled(value: Any) -> bool:
    """pandas leaves NaN in an empty cell."""
    if isinstance(value, float):
        return not math.isnan(value)
    return value is not None and (not isinstance(value, Sized) or len(value) > 0)


def _ends_in_question(value: object) -> bool:
    return _role((_turns(value) or [None])[-1]) == "user"


def _listed(value: object) -> list[Any] | None:
    """A list, or its JSON text, which is how a CSV cell holds one."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if getattr(value, "ndim", 0):  # a data set in NumPy's format
        value = value.tolist()  # type: ignore[attr-defined]
    return list(value) if isinstance(value, list | tuple) else None


def _role(message: object) -> object:
    return message.get("role") if isinstance(message, dict) else None


def _turns(value: object) -> list[Any] | None:
    """The messages in `value`, or None if it is something else, such as text."""
    if is_message(value):
        value = [value]
    items = _listed(value)
    turns = None if items is None else list(map(_from_sharegpt, items))
    # An answer can be JSON too, so text counts only if each item is something that a role has said.
    is_talk = turns and all(_role(one) in ROLES and "content" in one for one in turns)
    return turns if is_talk or not isinstance(value, str) else None


def _from_sharegpt(turn: Any) -> Any:
    if not isinstance(turn, dict) or "role" in turn or not isinstance(turn.get("from"), str):
        return turn
    speaker, value = turn["from"].strip().lower(), turn.get("value")
    rest = {key: item for key, item in turn.items() if key not in ("from", "value")}
    if rest.get("loss") is False:
        rest["weight"] = 0
    if speaker != "function_call":
        return {"role": _ROLES.get(speaker, speaker), "content": value, **rest}
    try:
        calls = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise InputError('the value of a "function_call" turn is not valid JSON') from None
    calls = calls if isinstance(calls, list) else [calls]
    wrapped = [{"type": "function", "function": call} for call in calls]
    return {"role": "assistant", "content": "", "tool_calls": wrapped, **rest}


def _text(record: Record, name: str) -> str:
    value = record[name]
    if type(value) in (int, float) and _is_filled(value):  # such as 42, saved without quotes
        return str(value)
    if not isinstance(value, str):
        raise InputError(f'field "{name}" holds {kind_of(value)}, not text')
    return value


def _said(role: str, record: Record, name: str) -> list[Any]:
    """The messages in a field. Bare text is one message from `role`."""
    turns = _turns(record[name])
    return [{"role": role, "content": _text(record, name)}] if turns is None else turns


def _conversation(record: Record, name: str) -> Example:
    if (items := _listed(record[name])) is None:
        raise InputError(f'field "{name}" holds no list of messages')
    turns = list(map(_from_sharegpt, items))
    return Example(_SHAREGPT if items and turns[0] is not items[0] else MESSAGES, [], turns)


def _question(record: Record, name: str, turns: list[Any] | None) -> list[Any]:
    """The record's `history`, and then `turns`, or else the text of `name` with its material."""
    history = _listed(record["history"]) if _is_filled(record.get("history")) else []
    if history is None or not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise InputError('field "history" holds no list of [question, answer] pairs')
    earlier = [
        {"role": role, "content": text}
        for pair in history
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    if turns is None:
        parts = [name, *(one for one in _MATERIAL if one != name and _is_filled(record.get(one)))]
        turns = [{"role": "user", "content": "\n\n".join(_text(record, part) for part in parts)}]
    return [*earlier, *turns]


def _alpaca(record: Record, instruction: str, output: str) -> Example:
    answer = {"role": "assistant", "content": _text(record, output)}
    return Example(_ALPACA, [], [*_question(record, instruction, None), answer])


def _completion(record: Record, prompt: str, completion: str) -> Example:
    if record.get("label") is False:
        raise InputError('"label" is false, so this is an answer to avoid; filter such records out')
    asked = _question(record, prompt, _turns(record[prompt]))
    return Example(_COMPLETION, asked, _said("assistant", record, completion))


def _preference(record: Record, *names: str) -> Example:
    asked = next((name for name in _PROMPTS if _is_filled(record.get(name))), None)
    prompt = _question(record, asked, _turns(record[asked])) if asked else []
    chosen, rejected = (
        _said("assistant", record, name) if prompt else _transcript(record, name) for name in names
    )
    if chosen and _role(chosen[0]) != "assistant":  # each holds the prompt too
        shared, most = 0, min(len(chosen), len(rejected)) - 1
        while shared < most and chosen[shared] == rejected[shared]:
            shared += 1
        rules = [one for one in prompt[:1] if _role(one) == "system" != _role(chosen[0])]
        prompt, chosen, rejected = rules + chosen[:shared], chosen[shared:], rejected[shared:]
    if not prompt or not chosen or not rejected:
        raise InputError('a preference pair needs two answers, and a "prompt" or a shared start')
    return Example(_PREFERENCE, prompt, chosen, rejected)


def _transcript(record: Record, name: str) -> list[Any]:
    if (turns := _turns(record[name])) is not None:
        return turns
    before, *parts = _SPEAKER.split(_text(record, name))
    said = () if before else zip(parts[::2], parts[1::2], strict=True)
    return [_from_sharegpt({"from": speaker, "value": text}) for speaker, text in said]


_READERS: dict[str, Callable[..., Example]] = {
    MESSAGES: _conversation,
    _SHAREGPT: _conversation,
    _ALPACA: _alpaca,
    _COMPLETION: _completion,
    _PREFERENCE: _preference,
}
