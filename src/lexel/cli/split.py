import json
import sys
from typing import Annotated

import typer

from lexel._support.text_decoding import decode_text
from lexel.cli import _shared as shared
from lexel.cli._input import read_inputs
from lexel.cli._terminal import paint, printable


def command(
    max_tokens: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most ids that a chunk may encode to.")
    ],
    files: shared.Files = None,
    text: shared.Text = None,
    tokenizer: shared.Tokenizer = None,
    overlap: Annotated[
        int, typer.Option(min=0, metavar="N", help="Repeat up to N tokens of the chunk before.")
    ] = 0,
    as_json: shared.Json = False,
) -> None:
    """Cut text into chunks that each fit a number of tokens."""
    inputs = read_inputs(files, text)
    tok = shared.open_tokenizer(tokenizer)
    is_terminal = sys.stdout.isatty()
    for name, data in inputs:
        chunks = tok.split(decode_text(data, name), max_tokens, overlap=overlap)
        for number, chunk in enumerate(chunks, 1):
            count = tok.count(chunk)
            if as_json:
                print(json.dumps({"source": name, "count": count, "text": chunk}))
            else:
                place = f"{printable(name)}, " if files and len(files) > 1 else ""
                print(paint(f"--- {place}chunk {number} of {len(chunks)}, tokens: {count}", "cyan"))
                print(printable(chunk) if is_terminal else chunk)
