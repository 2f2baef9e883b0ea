"""The inputs of `encode`, `count` and `split`, each of which is one text or a file of records.

The readers of records are imported only once there are some, since one text needs none of them.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import lexel.chat
from lexel._support.text_decoding import without_bom
from lexel.cli._input import Text, find_texts, read_all
from lexel.cli._terminal import report_warning
from lexel.corpus.read.gaps import Gaps
from lexel.errors import InputError, LexelError

if TYPE_CHECKING:
    from lexel.corpus.read.source import Source

Input: TypeAlias = "Text | Source"
Prompts: TypeAlias = "Iterator[tuple[str, lexel.chat.Prompt]]"  # each after its place


def check_chat_options(chat: bool, plain: bool) -> None:
    if chat and plain:
        raise InputError("--plain is for text, and not for --chat")


def find_inputs(
    files: Sequence[str] | None,
    text: str | None,
    *,
    field: str | None = None,
    read_as: str | None = None,
    chat: bool = False,
    raw: bool = False,
    wants_records: bool = False,
) -> list[Input]:
    """A file that could be a text is one, unless an option asks for records.

    `wants_records` asks for them only where a file's name says that it has some.
    """
    needs_records = chat or field is not None or read_as is not None
    if raw and needs_records:
        raise InputError("--raw is for text, and not for --chat, --field or --read-as")
    if raw or not files or text is not None:
        texts = find_texts(files, text)
        return [_held(one, read_as) if needs_records else one for one in texts]
    from lexel.corpus.read.source import is_packed, kind_by_name
    from lexel.corpus.read.urls import is_remote

    inputs: list[Input] = []
    for name in files:
        is_glob = "*" in name and not os.path.lexists(name)
        is_corpus = is_glob or is_remote(name) or os.path.isdir(name) or is_packed(name)
        has_records = kind_by_name(name) in ("jsonl", "csv")
        if is_corpus or (
            os.path.isfile(name) and (needs_records or (wants_records and has_records))
        ):
            inputs += _sources(name, read_as, chat)
            continue
        [one] = find_texts([name], None)
        inputs.append(_held(one, read_as) if needs_records else one)
        if name.lower().endswith((".jsonl", ".ndjson")) and not needs_records:
            report_warning(f"{name} is taken as one text; for its records, give --field or --chat")
    return [
        Text(one.name, partial(_noting_gap, one)) if isinstance(one, Text) else one
        for one in inputs
    ]


def warn_of_repeated(inputs: Sequence[Input]) -> None:
    if len(inputs) > 1:
        from lexel.corpus.read.source import warn_of_repeats

        warn_of_repeats(one.name for one in inputs)


def _noting_gap(text: Text) -> bytes:
    if not (bare := without_bom(data := text.read())) or bare.isspace():
        Gaps(files=[text.name]).report()
    return data


def texts_in(inputs: Sequence[Input], field: str | None) -> Iterator[tuple[str, int | None, bytes]]:
    """Each text, after its input's name and, if it is a record's, its number there."""
    for one in inputs:
        if isinstance(one, Text):
            yield one.name, None, one.read()
            continue
        from lexel.corpus.read.texts import map_texts

        units = map_texts(lambda texts: texts.to_pylist(), [one], field or "text")
        for number, text in enumerate(text for texts, _ in units for text in texts):
            yield one.name, number, text.encode()


def prompts_by_input(
    tokenizer: "lexel.Tokenizer", inputs: Sequence[Input], field: str | None
) -> Iterator[tuple[str, Prompts]]:
    """Each input's name, with the place and the prompt of each conversation in it."""
    from lexel.chat.shapes import announce
    from lexel.corpus.read.conversations import conversations_of, placed_records
    from lexel.corpus.read.records import is_silent

    chat, now, shapes = lexel.chat.Chat(tokenizer), datetime.now(), set()

    def prompts(source: "Source") -> Prompts:
        for place, request in conversations_of(placed_records(source), source.name, field):
            if request.example.shape not in shapes:
                shapes.add(request.example.shape)
                announce(request.example.shape, repr(source.name))
            if is_silent(request.messages):
                Gaps(records=Counter([source.name])).report()
            try:
                prompt = request.encode(chat, now=now)
            except (LexelError, TypeError) as error:
                raise InputError(str(error), place=place) from None
            yield place, prompt

    return ((one.name, prompts(one)) for one in inputs if not isinstance(one, Text))


def _sources(name: str, read_as: str | None, chat: bool) -> Iterator[Input]:
    from lexel.corpus.read.inputs import find_sources
    from lexel.corpus.read.source import Alias

    for source in find_sources(name, read_as=read_as, quiet=True):
        if source.path == str(Path(name).absolute()):  # call it what the user did
            source = Alias(str(Path(name)), source.kind, source.size, "", content=source)
        is_text = source.kind == "text" and not chat
        yield Text(source.name, partial(_unpacked, source)) if is_text else source


def _unpacked(source: "Source") -> bytes:
    from lexel.corpus.read.compression import unpacked

    with unpacked(source) as (content, _):
        return read_all(content, source.name, 0)


def _held(text: Text, read_as: str | None) -> Input:
    """Records that come through a pipe, which can be read only once."""
    from lexel.corpus.read.inputs import check_kind
    from lexel.corpus.read.sniffing import kind_by_content
    from lexel.corpus.read.source import Alias

    check_kind(read_as)
    held = Alias(text.name, "", len(data := text.read()), "", content=data)
    return replace(held, kind=read_as or kind_by_content(held) or "json")
