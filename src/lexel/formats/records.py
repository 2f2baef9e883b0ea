"""A definition's records as JSON, which is how `tokenizer.bin` keeps them; and the fingerprint."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from lexel.definition import Decoding, Definition, Frame, Model, Rules, Settings, byte_token
from lexel.errors import FormatError


def dump_record(value: Any) -> Any:
    """A record is an object with its class under "type" and each field that is not its default."""
    if is_dataclass(value):
        # Leaving defaults out lets a record gain a field without changing any fingerprint.
        items = ((field, getattr(value, field.name)) for field in fields(value))
        changed = {field.name: item for field, item in items if item != field.default}
        if not isinstance(value, Model):  # whose long tuples hold no records
            changed = {name: dump_record(item) for name, item in changed.items()}
        return {"type": type(value).__name__, **changed}
    if isinstance(value, tuple):
        return [dump_record(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def load_record(value: Any, kind: Any = Model | Rules | Settings) -> Any:
    try:
        return _load(value, kind)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"a stored record is damaged or from a newer Lexel ({str(error)[:100]})"
        ) from None


def compact_json(record: Any) -> bytes:
    return json.dumps(dump_record(record), sort_keys=True, separators=(",", ":")).encode()


def fingerprint(definition: Definition, model_json: bytes) -> str:
    """A hash of what decides the ids of one text."""
    rules, frame = definition.rules, definition.rules.frame
    deciding = replace(rules, frame=Frame(frame.prefix, frame.suffix), decoding=Decoding())
    if (model := _without_idle_markers(definition)) != definition.model:
        model_json = compact_json(model)
    return hashlib.sha256(model_json + compact_json(deciding)).hexdigest()


def _without_idle_markers(definition: Definition) -> Model:
    """Files differ in whether they list a marker in the vocabulary too, where it does nothing."""
    model = definition.model
    tokens = list(model.tokens)
    listed = {t.id for t in definition.rules.added if t.is_marker and t.id < len(tokens)}
    idle = {id: text for id in listed - {model.unk_id} if len(text := tokens[id] or "") > 1}
    if idle:
        used = {tokens[id] for pair in model.merges for id in pair}
        used |= {f"{tokens[left]}{tokens[right]}" for left, right in model.merges}
        used |= set(map(byte_token, range(256)))
        for id in (id for id, text in idle.items() if text not in used):
            tokens[id] = None
    while tokens and tokens[-1] is None:
        tokens.pop()
    return replace(model, tokens=tuple(tokens))


_hints = cache(get_type_hints)


def _load(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or (origin is Literal and value in arguments):
        return value
    if origin is UnionType:
        name = value["type"] if isinstance(value, dict) else type(value).__name__
        return _load(value, {option.__name__: option for option in arguments}[name])
    if origin is tuple and isinstance(value, list):
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        return tuple(_load(item, kind) for item, kind in zip(value, kinds, strict=True))
    if origin is Mapping and isinstance(value, dict):
        return {key: _load(item, arguments[1]) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and value["type"] == kind.__name__:
        return _load_fields(dict(value), kind)
    if type(value) is kind and not (kind is int and value < 0):
        return value
    raise TypeError(f"not a {getattr(kind, '__name__', kind)}")


def _load_fields(value: dict[str, Any], kind: type) -> Any:
    del value["type"]
    bulk = _load_model_bulk(value.pop("tokens"), value.pop("merges")) if kind is Model else {}
    rest = {name: _load(item, _hints(kind)[name]) for name, item in value.items()}
    for text in rest.values():
        if isinstance(text, str):
            text.encode()  # raises for a lone surrogate
    return kind(**bulk, **rest)


def _load_model_bulk(tokens: Any, merges: Any) -> dict[str, Any]:
    """Half a million items are too many to pass through `_load` one by one."""
    pairs = tuple((left, right) for left, right in merges)
    ids = [id for pair in pairs for id in pair]
    if set(map(type, tokens)) - {str, NoneType} or set(map(type, ids)) - {int}:
        raise TypeError("not a Model")
    "".join(filter(None, tokens)).encode()  # raises for a lone surrogate
    if ids and not 0 <= min(ids) <= max(ids) < len(tokens):
        raise ValueError("a merge names an unknown id")
    return {"tokens": tuple(tokens), "merges": pairs}
