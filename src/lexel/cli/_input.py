"""Reading a command's input from file arguments, `--text` or standard input."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import lexel.chat
from lexel._support.files import explained
from lexel._support.text_decoding import decode_text, first_non_text, is_utf8, without_bom
from lexel.cli._terminal import err, report_warning
from lexel.errors import InputError, LexelError

MAX_INPUT_BYTES = 1 << 30
_BLOCK = 1 << 20


def read_inputs(files: list[Path] | None, text: str | None) -> Iterator[tuple[str, bytes]]:
    """Each input's name and bytes. A missing file is reported before any is read."""
    if text is not None:
        if files:
            raise InputError("give files or --text, not both")
        return iter([("--text", os.fsencode(text))])
    for path in files or ():
        if str(path) != "-":
            with explained(path):
                path.stat()
    return map(_read, files or [Path("-")])


def read_to_encode(
    files: list[Path] | None, text: str | None, *, chat: bool, plain: bool, raw: bool
) -> Iterator[tuple[str, bytes]]:
    """Each input's name and bytes. Unless it is `raw`, text is UTF-8 with no byte order mark."""
    if chat and (plain or raw):
        raise InputError(f"{'--plain' if plain else '--raw'} is for text, and not for --chat")
    inputs = read_inputs(files, text)
    return inputs if chat or raw else ((name, _as_utf8(data, name)) for name, data in inputs)


def prompts_by_input(
    tokenizer: "lexel.Tokenizer", inputs: Iterable[tuple[str, bytes]]
) -> Iterator[tuple[str, Iterator[tuple[str, "lexel.chat.Prompt"]]]]:
    """Each input's name, with the place and the prompt of each conversation in it."""
    from lexel.chat import Chat
    from lexel.corpus.read.conversations import conversations_in

    chat, now = Chat(tokenizer), datetime.now()

    def prompts(name: str, data: bytes) -> Iterator[tuple[str, "lexel.chat.Prompt"]]:
        for place, request in conversations_in(decode_text(data, name), name):
            try:
                prompt = request.encode(chat, now=now)
            except (LexelError, TypeError) as error:
                raise InputError(str(error), place=place) from None
            yield place, prompt

    return ((name, prompts(name, data)) for name, data in inputs)


def _read(path: Path) -> tuple[str, bytes]:
    if str(path) != "-":
        with explained(path), path.open("rb") as file:
            return str(path), _read_all(file, str(path))
    if sys.stdin is None:
        raise InputError("standard input is closed; name a file or give --text")
    if sys.stdin.isatty():
        err.print("reading standard input; end it with Ctrl-D", style="dim")
        return "standard input", b"".join(sys.stdin.buffer)
    with explained("standard input"):
        return "standard input", _read_all(sys.stdin.buffer, "standard input")


def _read_all(file: BinaryIO, name: str) -> bytes:
    content = io.BytesIO()
    size = os.fstat(file.fileno()).st_size  # a pipe has none
    while max(size, content.tell()) <= MAX_INPUT_BYTES:
        if not content.write(file.read(_BLOCK)):
            return content.getvalue()
    raise InputError(
        f"{name}: larger than the limit of {MAX_INPUT_BYTES:,} bytes for one text; "
        "`lexel shard` encodes a corpus of any size"
    )


def _as_utf8(data: bytes, name: str) -> bytes:
    if not is_utf8(data):
        return decode_text(data, name).encode()
    data = without_bom(data)
    if (offset := first_non_text(data)) is not None:
        line = data.count(b"\n", 0, offset) + 1
        report_warning(
            f"{name} line {line}: byte 0x{data[offset]:02X} is not UTF-8 text, so the bytes are "
            "taken as they are; save it as UTF-8, or give --raw if that is what you mean"
        )
    return data
