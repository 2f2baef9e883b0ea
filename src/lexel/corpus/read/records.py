"""What a record means: its text, or its conversation. Every command takes them from here.

A record is one JSON object or one row of a table, as a mapping from field names to values.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lexel._support.arguments import kind_of
from lexel._support.text_decoding import checked_utf8, to_utf8
from lexel.chat.request import listed_fields, texts_of
from lexel.chat.shapes import MESSAGES, Record, example_of, has_shape, is_message
from lexel.errors import InputError, switch_error

# What to take from each record: the text in the field of this name, or what a function makes of
# the whole record. The function refuses a record by raising an `InputError`.
Field = str | Callable[[Record], Any]

MAX_RECORD_BYTES = 128 << 20
TOO_LONG = f"longer than the limit of {MAX_RECORD_BYTES >> 20} MiB for one record"
_NAME_CHARACTERS = 40
_START_BYTES = 64


class Shaped(NamedTuple):
    """A `Field` function may wrap its document in this, to say which shape the record had."""

    document: Any
    shape: str  # empty for plain text


class Blank(Shaped):
    """The same, of a record in which nothing is written or said."""


def as_record(value: Any) -> Any:
    """A JSON value. A bare list of messages gets the field that it usually has."""
    is_conversation = isinstance(value, list) and value and all(map(is_message, value))
    return {MESSAGES: value} if is_conversation else value


def document_of(record: Record, field: Field) -> Any:
    """What `field` takes from `record`."""
    return string_of(record, field) if isinstance(field, str) else field(record)


def string_of(record: Record, field: str) -> bytes:
    """The string in `field`, as UTF-8."""
    if field not in record:
        raise no_field(field, record)
    value = record[field]
    if isinstance(value, str):
        return to_utf8(value)
    if isinstance(value, bytes):
        return checked_utf8(value)
    cause = f'field "{field}" holds {kind_of(value)}, not text'
    raise switch_error(cause, "--chat") if isinstance(value, list) else InputError(cause)


def text_of(record: Record, field: str) -> Shaped:
    """The string in `field` or, if the record is a conversation, all that is said in it."""
    example = None
    if field not in record or isinstance(record[field], list):
        example = example_of(record, field if field in record else None)
    said = [*example.prompt, *example.answer, *(example.rejected or ())] if example else [None]
    if not example or not all(isinstance(one, dict) for one in said):
        return _shaped(string_of(record, field), "")
    if field not in record and field != "text" and example.shape != MESSAGES:
        raise no_field(field, record)  # a misspelt name must not bring the whole record
    return _shaped(to_utf8("\n\n".join(texts_of(said))), example.shape)


def _shaped(text: bytes, shape: str) -> Shaped:
    return (Blank if is_blank(text) else Shaped)(text, shape)


def is_blank(utf8: bytes) -> bool:
    """Whether it has nothing but white space. Its start nearly always shows that it has more."""
    return not any(one.decode(errors="ignore").strip() for one in (utf8[:_START_BYTES], utf8))


def is_silent(messages: Sequence[Any]) -> bool:
    """Whether a conversation has no text and no tool call, as when it has only images."""
    has_call = any(isinstance(one, dict) and one.get("tool_calls") for one in messages)
    return not has_call and not any(map(str.strip, texts_of(messages)))


def no_field(field: str, record: Record) -> InputError:
    """The error for a `record` that lacks `field`, with the likeliest cure."""
    cause = f'no field "{field}" ({listed_fields(record)})'
    if has_shape(record) and (field == "text" or MESSAGES in record):
        return switch_error(cause, "--chat")
    texts = [name for name, value in record.items() if isinstance(value, str)]
    if not texts:
        return InputError(cause)
    longest = max(texts, key=lambda name: len(record[name]))
    return InputError(cause, option="field", suggestion=longest[:_NAME_CHARACTERS])
