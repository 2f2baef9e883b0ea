"""Making sure that a tokenizer's ids mean what a model takes them to mean."""

from collections.abc import Sequence

import lexel
from lexel.errors import InputError

MAX_PADDING = 1024  # embeddings are often rounded up to a multiple of 128 or 1,024 rows


def check_size(tokenizer: "lexel.Tokenizer", rows: int, model: object) -> None:
    if not 0 <= rows - tokenizer.vocab_size <= MAX_PADDING:
        raise InputError(
            f"{model} does not match the tokenizer: the model has {rows:,} ids "
            f"and the tokenizer {tokenizer.vocab_size:,}"
        )


def check_tokens(
    ours: Sequence[str | bytes | None], theirs: Sequence[str | bytes | None], model: object
) -> None:
    """Each id that the tokenizer uses must be the same token in the model's own vocabulary."""
    for id, token in enumerate(ours):
        if token and token != (other := theirs[id] if id < len(theirs) else None):
            raise InputError(
                f"{model} does not match the tokenizer: id {id} is {other!r} for the model "
                f"and {token!r} for the tokenizer"
            )
