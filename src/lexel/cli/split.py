import json
import sys
from typing import Annotated

import typer

from lexel._support.text_decoding import decode_text
from lexel.cli import _shared as shared
from lexel.cli._data import find_inputs, texts_in, warn_of_repeated
from lexel.cli._terminal import paint, printable
from lexel.corpus.read.gaps import one_warning
from lexel.errors import InputError, located


@one_warning()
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
    plain: shared.Plain = False,
    field: shared.DataField = None,
    read_as: shared.ReadAs = None,
) -> None:
    """Cut text into chunks that each fit a number of tokens."""
    inputs = find_inputs(files, text, field=field, read_as=read_as)
    warn_of_repeated(inputs)
    tok = shared.open_tokenizer(tokenizer)
    is_terminal = sys.stdout.isatty()
    for name, document, data in texts_in(inputs, field):
        whole = decode_text(data, name) if document is None else data.decode()
        origin = {"source": name} | ({} if document is None else {"document": document})
        place = name if document is None else f"{name} document {document}"
        try:
            chunks = tok.chunks(whole, max_tokens, overlap=overlap, plain=plain)
        except InputError as error:
            raise located(error, place) from None
        label = f"{printable(place)}, " if len(inputs) > 1 or document is not None else ""
        for number, chunk in enumerate(chunks, 1):
            if as_json:
                facts = {"start": chunk.start, "end": chunk.end, "count": chunk.count}
                print(json.dumps({**origin, **facts, "text": chunk.text}))
            else:
                heading = f"--- {label}chunk {number} of {len(chunks)}, tokens: {chunk.count}"
                print(paint(heading, "cyan"))
                print(printable(chunk.text) if is_terminal else chunk.text)
