"""Offsets with no help from the kernel: each piece goes through the oracle's model."""

from functools import partial

from lexel import reference
from lexel.pipeline.offsets import encode_with_offsets, with_special_tokens
from lexel.pipeline.pieces import Pipeline

_pipelines = {}


def naive_tokens(definition, text, *, add_special_tokens=True, plain=False):
    """The ids, their spans and their words."""
    rules = definition.rules
    pipeline = _pipelines.get(id(rules)) or _pipelines.setdefault(id(rules), Pipeline(rules))
    encode = partial(reference.encode_piece, definition)
    found = encode_with_offsets(definition, pipeline, encode, text, plain)
    return with_special_tokens(rules.post_processor, found) if add_special_tokens else found


def naive_offsets(definition, text, **options):
    return naive_tokens(definition, text, **options)[:2]
