"""Reading a command's input from file arguments, `--text` or standard input."""

import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from lexel._support.files import explained
from lexel._support.text_decoding import decode_text, first_non_text, is_utf8, without_bom
from lexel.cli._terminal import err, report_warning
from lexel.errors import InputError

MAX_INPUT_BYTES = 1 << 30
_BLOCK = 1 << 20

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILES", help="Text files. None, or -, means standard input."),
]
TextOption = Annotated[
    str | None, typer.Option("--text", metavar="TEXT", help="The text itself, in place of files.")
]
RawOption = Annotated[
    bool, typer.Option("--raw", help="Take the bytes as they are, byte order mark and all.")
]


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


def read_texts(
    files: list[Path] | None, text: str | None, *, raw: bool
) -> Iterator[tuple[str, bytes]]:
    """Each input's name and its text as UTF-8, without a byte order mark."""
    inputs = read_inputs(files, text)
    return inputs if raw else ((name, _as_utf8(data, name)) for name, data in inputs)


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
