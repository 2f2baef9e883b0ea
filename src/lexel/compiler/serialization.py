"""A definition's records as JSON, which is how `tokenizer.bin` keeps them; and the fingerprint."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from lexel.definition import Decoding, Definition, PostProcessor
from lexel.errors import FormatError
from lexel.models import MODELS, Model

# Stored files and fingerprints keep the first name that a class or a field had.
_STORED_NAMES = {
    "Bpe": "Model",
    "PostProcessor": "Frame",
    "post_processor": "frame",
    "pre_tokenizers": "splitters",
}
_CURRENT_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}


def dump_record(value: Any) -> Any:
    """A record is an object with its class under "type" and each field that is not its default."""
    if is_dataclass(value):
        # Leaving defaults out lets a record gain a field without changing any fingerprint.
        items = ((field, getattr(value, field.name)) for field in fields(value))
        changed = {_stored(field.name): item for field, item in items if item != field.default}
        if not isinstance(value, Model):  # whose long tuples hold no records
            changed = {name: dump_record(item) for name, item in changed.items()}
        return {"type": _stored(type(value).__name__), **changed}
    if isinstance(value, tuple):
        return [dump_record(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def load_record(value: Any, kind: type) -> Any:
    try:
        return _load_model(value) if kind is Model else _load(value, kind)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"a stored record is damaged or from a newer Lexel ({str(error)[:100]})"
        ) from None


def compact_json(record: Any) -> bytes:
    return json.dumps(dump_record(record), sort_keys=True, separators=(",", ":")).encode()


def fingerprint(definition: Definition, model_json: bytes) -> str:
    """A hash of what decides the ids of one text."""
    rules = definition.rules
    around = PostProcessor(rules.post_processor.prefix, rules.post_processor.suffix)
    deciding = replace(rules, post_processor=around, decoding=Decoding())
    if (model := _without_idle_markers(definition)) != definition.model:
        model_json = compact_json(model)
    return hashlib.sha256(model_json + compact_json(deciding)).hexdigest()


def _without_idle_markers(definition: Definition) -> Model:
    """The model without the markers that it lists but never uses, since files differ in that."""
    model = definition.model
    listed = {t.id for t in definition.rules.added if t.is_marker and t.id < len(model.tokens)}
    idle = {id for id in listed if len(model.tokens[id] or "") > 1}
    if idle:  # finding the building blocks is slow
        idle -= model.stand_ins | model.building_blocks()
    return model.without(idle)


_hints = cache(get_type_hints)


def _stored(name: str) -> str:
    return _STORED_NAMES.get(name, name)


def _load(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or (origin is Literal and value in arguments):
        return value
    if origin is UnionType:
        name = value["type"] if isinstance(value, dict) else type(value).__name__
        return _load(value, {_stored(option.__name__): option for option in arguments}[name])
    if origin is tuple and isinstance(value, list):
        kinds = [arguments[0]] * len(value) if arguments[-1] is ... else arguments
        return tuple(_load(item, kind) for item, kind in zip(value, kinds, strict=True))
    if origin is Mapping and isinstance(value, dict):
        return {key: _load(item, arguments[1]) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and value["type"] == _stored(kind.__name__):
        return _load_fields(value, kind)
    if type(value) is kind and not (kind is int and value < 0):
        return value
    raise TypeError(f"not a {getattr(kind, '__name__', kind)}")


def _load_fields(value: dict[str, Any], kind: type) -> Any:
    given = {_CURRENT_NAMES.get(name, name): item for name, item in value.items() if name != "type"}
    loaded = {name: _load(item, _hints(kind)[name]) for name, item in given.items()}
    for text in loaded.values():
        if isinstance(text, str):
            text.encode()  # raises for a lone surrogate
    return kind(**loaded)


def _load_model(value: Any) -> Model:
    """Half a million items are too many to pass through `_load` one by one."""
    import msgspec

    kind = {_stored(kind.__name__): kind for kind in MODELS}[value["type"]]
    if unknown := value.keys() - {"type", *(field.name for field in fields(kind))}:
        raise KeyError(min(unknown))
    model = msgspec.convert(value, kind)
    "".join(filter(None, model.tokens)).encode()  # raises for a lone surrogate
    model.check()
    return model
