"""`--chat`: OpenAI-style conversations in, ids and masks out."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lexel._support.files import parse_json
from lexel._support.text_decoding import decode_text
from lexel.cli._input import read_inputs
from lexel.cli._terminal import out, paint, printable
from lexel.cli._tokens import quoted
from lexel.errors import FormatError, InputError, LexelError

if TYPE_CHECKING:
    from lexel import Tokenizer
    from lexel.chat import Prompt

_MASKED = "bold green"
_VALUE_START = re.compile(
    r"[^\s\ufeff]"
)  # files that were joined can have several byte order marks

ChatOption = Annotated[
    bool,
    typer.Option(
        "--chat",
        help="Read OpenAI-style conversations, as JSON or JSONL. The assistant's part is green.",
    ),
]
Inputs = Iterable[tuple[str, bytes]]


def read_conversations(
    files: list[Path] | None, text: str | None, plain: bool, raw: bool
) -> Inputs:
    if plain or raw:
        raise InputError(f"{'--plain' if plain else '--raw'} is for text, and not for --chat")
    return read_inputs(files, text)


def encode_conversations(
    tokenizer: "Tokenizer",
    inputs: Inputs,
    *,
    lists: Mapping[str, Callable[[int], object]],
    as_json: bool,
    max_tokens: int | None,
) -> None:
    """Print each conversation. Each of `lists` has a value for every id."""
    for _, prompts in _prompts(tokenizer, inputs):
        for place, prompt in prompts:
            ids, mask = prompt.ids[:max_tokens], prompt.assistant_mask[:max_tokens]
            if as_json:
                values = {key: list(map(value_of, ids)) for key, value_of in lists.items()}
                record = {"source": place, "count": len(ids), **values, "assistant_mask": mask}
                print(json.dumps(record))
            elif "tokens" in lists:
                print(paint(printable(place), "underline"))
                _print_table(tokenizer, ids, mask, domains="domains" in lists)
            else:
                runs = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
                print(*(_painted(" ".join(str(id) for id, _ in run), bit) for bit, run in runs))


def count_conversations(tokenizer: "Tokenizer", inputs: Inputs) -> Iterator[dict[str, Any]]:
    """Each input's tokens, how many of them are the assistant's, and its conversations."""
    for name, prompts in _prompts(tokenizer, inputs):
        counts = [(len(prompt.ids), sum(prompt.assistant_mask)) for _, prompt in prompts]
        total, masked = map(sum, zip(*counts, strict=True))
        yield {"source": name, "count": total, "assistant": masked, "conversations": len(counts)}


def assistant_share(counts: list[dict[str, Any]]) -> str:
    """What follows the total, for a person to read."""
    if not out.is_terminal or "assistant" not in counts[0]:
        return ""
    return paint(f" ({sum(count['assistant'] for count in counts)} by the assistant)", _MASKED)


def _painted(text: str, bit: int) -> str:
    return paint(text, _MASKED) if bit else text


def _print_table(tokenizer: "Tokenizer", ids: list[int], mask: list[int], *, domains: bool) -> None:
    width = max(len("id"), len(str(tokenizer.vocab_size - 1)))
    print(paint(f"{'id':>{width}}  mask  {'domain   ' if domains else ''}token", "bold"))
    for id, bit in zip(ids, mask, strict=True):
        domain = f"{tokenizer.domain_of(id):<7}  " if domains else ""
        token = quoted(tokenizer.id_to_token(id) or b"")
        print(_painted(f"{id:>{width}}  {bit:>4}  {domain}{token}", bit))


def _prompts(
    tokenizer: "Tokenizer", inputs: Inputs
) -> Iterator[tuple[str, Iterator[tuple[str, "Prompt"]]]]:
    from lexel.chat import Chat

    chat, now = Chat(tokenizer), datetime.now()

    def encoded(place: str, record: dict[str, Any]) -> tuple[str, "Prompt"]:
        try:
            return place, chat.encode(
                record["messages"],
                tools=record.get("tools"),
                variables=record.get("chat_template_kwargs"),
                add_generation_prompt=_switch(record, "add_generation_prompt"),
                continue_final_message=_switch(record, "continue_final_message"),
                now=now,
            )
        except (LexelError, TypeError) as error:
            raise InputError(f"{place}: {error}") from None

    for name, data in inputs:
        yield name, (encoded(*found) for found in _conversations(decode_text(data, name), name))


def _switch(record: dict[str, Any], key: str) -> bool:
    if not isinstance(value := record.get(key), bool | None):
        raise InputError(f'"{key}" is not true or false')
    return bool(value)


def _conversations(text: str, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each conversation, with the place to name in an error."""
    loose = []  # a file can also hold one conversation, with a message on each line
    whole = 0
    for place, value in _values(text, name):
        if isinstance(value, dict) and "role" in value:
            loose.append(value)
        elif isinstance(value, list) and value and all(map(_is_conversation, value)):
            whole += len(value)
            yield from (_record(f"{place} item {n}", item) for n, item in enumerate(value, 1))
        else:
            whole += 1
            yield _record(place, value)
        if loose and whole:
            raise FormatError(f"{place}: single messages are mixed with whole conversations")
    if loose:
        yield _record(name, loose)
    elif not whole:
        raise FormatError(f"{name}: holds no conversation")


def _is_conversation(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and "messages" in value)


def _record(place: str, value: object) -> tuple[str, dict[str, Any]]:
    if isinstance(value, list):
        return place, {"messages": value}
    if not isinstance(value, dict):
        raise FormatError(f'{place}: expected a list of messages, or an object with "messages"')
    if "messages" not in value:
        fields = ", ".join(f'"{key:.30}"' for key in list(value)[:10]) or "none"
        raise FormatError(f'{place}: no field "messages" (the fields are {fields})')
    return place, value


def _values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """The JSON values that follow each other in `text`, on one line each or on many."""
    decoder = json.JSONDecoder()
    line, counted = 1, 0
    following = first = _VALUE_START.search(text)
    while found := following:
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            parse_json("\n" * (line - 1) + text[start:], name)  # says what is wrong, and where
            raise
        following = _VALUE_START.search(text, end)
        yield (name if found is first and not following else f"{name} line {line}"), value
