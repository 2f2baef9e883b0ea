"""`--chat`: OpenAI-style conversations in, ids and masks out."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lexel._support.text_decoding import decode_text
from lexel.cli._input import read_inputs
from lexel.cli._terminal import out, paint, printable
from lexel.cli._tokens import quoted
from lexel.errors import InputError, LexelError

if TYPE_CHECKING:
    from lexel import Tokenizer
    from lexel.chat import Prompt

_MASKED = "bold green"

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
    from lexel.corpus.read.conversations import conversations_in

    chat, now = Chat(tokenizer), datetime.now()

    def encoded(name: str, data: bytes) -> Iterator[tuple[str, "Prompt"]]:
        for place, request in conversations_in(decode_text(data, name), name):
            try:
                prompt = request.encode(chat, now=now)
            except (LexelError, TypeError) as error:
                raise InputError(str(error), place=place) from None
            yield place, prompt

    return ((name, encoded(name, data)) for name, data in inputs)
