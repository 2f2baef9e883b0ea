"""The tokenizer in a GGUF file: vocabulary, special ids and chat templates."""

from pathlib import Path

from lexel.definition import Definition
from lexel.errors import DetailedError, InputError, located
from lexel.formats.gguf.metadata import read_metadata
from lexel.formats.gguf.own_keys import RECORD, from_record
from lexel.formats.gguf.standard_keys import from_standard_keys


def read(path: Path, *, pattern: str | None = None) -> Definition:
    """`pattern` is a family's name or a regex, and replaces only how the text is split."""
    metadata = read_metadata(path)
    try:
        if RECORD not in metadata:
            return from_standard_keys(metadata, pattern)
        if pattern is not None:
            raise InputError("the file holds its own split rules; leave out pattern=")
        return from_record(metadata)
    except DetailedError as error:
        raise located(error, path) from None
