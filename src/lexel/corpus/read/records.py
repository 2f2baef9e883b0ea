"""What a record means: its text, or its conversation. Every command takes them from here.

A record is one line of JSONL or one row of Parquet, as a mapping from field names to values.
`lexel.chat` is imported only once a conversation is met, because it loads Jinja.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lexel._support.arguments import kind_of
from lexel._support.text_decoding import checked_utf8, to_utf8
from lexel.errors import InputError, with_option_names

if TYPE_CHECKING:
    from lexel.chat.request import ChatRequest

MESSAGES = "messages"  # the usual field of a conversation

Record = Mapping[str, Any]
# What to take from each record: the text in the field of this name, or what a function makes of
# the whole record. The function refuses a record by raising an `InputError`.
Field = str | Callable[[Record], Any]

_LISTED_FIELDS = 8
_NAME_CHARACTERS = 40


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
    raise _advising_chat(cause) if isinstance(value, list) else InputError(cause)


def text_of(record: Record, field: str) -> bytes:
    """The string in `field` or, if the record is a conversation, all that is said in it."""
    messages = record.get(field, record.get(MESSAGES))
    if not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        return string_of(record, field)
    from lexel.chat.request import texts_of

    return to_utf8("\n\n".join(texts_of(messages)))


def is_conversation(value: object) -> bool:
    """Whether a JSON value has the shape of a whole conversation."""
    return isinstance(value, list) or (isinstance(value, dict) and MESSAGES in value)


def conversation_of(record: object, field: str = MESSAGES) -> "ChatRequest":
    """The conversation in `field`, with the options beside it. A bare list of messages will do."""
    from lexel.chat.request import read_request

    if isinstance(record, Mapping) and field not in record:
        raise no_field(field, record)
    return read_request(record, field)


def no_field(field: str, record: Record) -> InputError:
    """The error for a `record` that lacks `field`, with the likeliest cure."""
    cause = f'no field "{field}" ({_listed(record)})'
    if MESSAGES in record:
        return _advising_chat(cause)
    texts = [name for name, value in record.items() if isinstance(value, str)]
    if not texts or field == MESSAGES:
        return InputError(cause)
    longest = max(texts, key=lambda name: len(record[name]))
    return InputError(cause, option="field", suggestion=longest[:_NAME_CHARACTERS])


def _advising_chat(cause: str) -> InputError:
    error = InputError(cause, option="chat", suggestion="true")
    with_option_names(error, chat="--chat")  # a flag, which is written without its value
    return error


def _listed(record: Record) -> str:
    names = [f'"{name[:_NAME_CHARACTERS]}"' for name in list(record)[:_LISTED_FIELDS]]
    if len(record) > _LISTED_FIELDS:
        names.append("more")
    if len(names) > 1:
        return f"the fields are {', '.join(names[:-1])} and {names[-1]}"
    return f"the only field is {names[0]}" if names else "the record is empty"
