"""The tokenizer in a GGUF file: vocabulary, special ids and chat templates."""

from collections.abc import Mapping
from pathlib import Path

from lexel.definition import Definition
from lexel.errors import DetailedError, InputError, located
from lexel.formats.gguf.metadata import read_metadata
from lexel.formats.gguf.own_keys import RECORD, from_record
from lexel.formats.gguf.standard_keys import from_standard_keys
from lexel.formats.special_tokens import with_special_tokens


def read(
    path: Path, *, pattern: str | None = None, special_tokens: Mapping[str, int] | None = None
) -> Definition:
    """`pattern` replaces the file's pre-tokenizer name: by another name, or by a regex."""
    metadata = read_metadata(path)
    try:
        if RECORD not in metadata:
            definition = from_standard_keys(metadata, pattern)
        elif pattern is None:
            definition = from_record(metadata)
        else:
            raise InputError("the file holds its own split rules; leave out pattern=")
        return with_special_tokens(definition, special_tokens or {})
    except DetailedError as error:
        raise located(error, path) from None
