"""Reading a command's input from file arguments, `--text` or standard input."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lexel._support.files import explained
from lexel._support.text_decoding import decode_text, first_non_text, is_utf8, without_bom
from lexel.cli._terminal import err, report_warning
from lexel.errors import InputError

MAX_INPUT_BYTES = 1 << 30
_BLOCK = 1 << 20


class Text(NamedTuple):
    """An input that is one text, and is read when its turn comes."""

    name: str
    read: Callable[[], bytes]


def read_inputs(files: Sequence[Path] | None, text: str | None) -> Iterator[tuple[str, bytes]]:
    """Each input's name and bytes. A missing file is reported before any is read."""
    return ((one.name, one.read()) for one in find_texts(files, text))


def find_texts(files: Sequence[str | Path] | None, text: str | None) -> list[Text]:
    if text is not None:
        if files:
            raise InputError("give files or --text, not both")
        return [Text("--text", partial(os.fsencode, text))]
    texts = []
    for path in map(Path, files or ["-"]):
        if str(path) == "-":
            texts.append(Text("standard input", _read_standard_input))
        else:
            with explained(path):
                path.stat()
            texts.append(Text(str(path), partial(read_file, path)))
    return texts


def read_file(path: Path) -> bytes:
    with explained(path), path.open("rb") as file:
        return read_all(file, str(path), os.fstat(file.fileno()).st_size)


def _read_standard_input() -> bytes:
    if sys.stdin is None:
        raise InputError("standard input is closed; name a file or give --text")
    if sys.stdin.isatty():
        err.print("reading standard input; end it with Ctrl-D", style="dim")
        return b"".join(sys.stdin.buffer)
    with explained("standard input"):
        return read_all(sys.stdin.buffer, "standard input", os.fstat(sys.stdin.fileno()).st_size)


def read_all(file: BinaryIO, name: str, size: int) -> bytes:
    """`size` is what the system says. A pipe has none, so the reading is bounded too."""
    content = io.BytesIO()
    while max(size, content.tell()) <= MAX_INPUT_BYTES:
        if not content.write(file.read(_BLOCK)):
            return content.getvalue()
    raise InputError(
        f"{name}: larger than the limit of {MAX_INPUT_BYTES:,} bytes for one text; "
        "`lexel shard` encodes a corpus of any size"
    )


def as_utf8(data: bytes, name: str) -> bytes:
    """With no byte order mark."""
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
