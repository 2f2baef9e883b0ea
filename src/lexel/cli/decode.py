import re
import sys
from array import array
from pathlib import Path
from typing import Annotated

import typer

from lexel._support.files import parse_json
from lexel._support.text_decoding import decode_text
from lexel.cli import _shared as shared
from lexel.cli._input import read_inputs
from lexel.cli._terminal import printable
from lexel.errors import InputError

# Typer would take the id -100 for an option. This lets it through, to be refused as an id.
CONTEXT_SETTINGS = {"ignore_unknown_options": True}

_ID_LIST = re.compile(r"[-0-9\s,\[\]]*[0-9\[\]][\s,]*")
_SEPARATORS = str.maketrans(",[]", "   ")
_BLOCK = re.compile(r".{1,65536}[^\s,]*", re.DOTALL)
_NOT_AN_ID = re.compile(r"(?<!\S)(?!-?[0-9]{1,18}(?!\S))\S{1,40}")


def command(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="IDS|FILES", help="Ids, or files of ids. None means standard input."
        ),
    ] = None,
    text: Annotated[
        str | None, typer.Option("--text", metavar="IDS", help="The ids, as one argument.")
    ] = None,
    tokenizer: shared.Tokenizer = None,
    skip_special_tokens: Annotated[
        bool, typer.Option("--skip-special-tokens", help="Leave out special tokens, such as BOS.")
    ] = False,
) -> None:
    """Turn ids into text.

    Spaces, commas or lines separate the ids. A JSON list will do, and so will the output of
    `lexel encode --json`. A pipe or a file gets the exact bytes.
    """
    import numpy

    arguments = arguments or []
    if option := next((word for word in arguments if re.match(r"-[-a-zA-Z]", word)), None):
        raise typer.BadParameter(f"there is no option {option}")
    if arguments and text is None and all(map(_ID_LIST.fullmatch, arguments)):
        inputs = iter([("the arguments", " ".join(arguments).encode())])
    else:
        inputs = read_inputs(list(map(Path, arguments)), text)
    tok = shared.open_tokenizer(tokenizer)
    for name, data in inputs:
        ids = numpy.frombuffer(_parse(decode_text(data, name), name), numpy.int64)
        decoded = tok.decode_bytes(ids, skip_special_tokens=skip_special_tokens)
        if sys.stdout.isatty():
            print(printable(decoded.decode(errors="backslashreplace")).removesuffix("\n"))
        else:
            _write_all(decoded)


def _write_all(data: bytes) -> None:
    # Under `python -u` one write may take only a part.
    rest = memoryview(data)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def _parse(text: str, name: str) -> "array[int]":
    """The ids in `text`, read block by block so that there is never a list of them all."""
    if re.match(r"\s*\{", text):
        text = _ids_in_records(text, name)
    ids = array("q")
    for block in _BLOCK.finditer(text):
        words = block[0].translate(_SEPARATORS)
        if wrong := _NOT_AN_ID.search(words):
            line = text.count("\n", 0, block.start() + wrong.start()) + 1
            raise InputError(f'{name} line {line}: "{wrong[0]}" is not a token id')
        ids.extend(map(int, words.split()))
    return ids


def _ids_in_records(text: str, name: str) -> str:
    """The "ids" of each JSON object in `text`, a line for each."""
    lines = []
    for number, record in enumerate(re.split(r"(?<=\})\s*\n(?=\{)", text), 1):
        match parse_json(record, f"{name} record {number}"):
            case {"ids": list(ids)}:
                lines.append(repr(ids))
            case _:
                raise InputError(f'{name} record {number}: no list called "ids"')
    return "\n".join(lines)
