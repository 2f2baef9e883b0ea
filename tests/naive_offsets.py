"""Offsets with no help from the kernel: each piece goes through the oracle's model."""

from lexel import reference
from lexel.pipeline.offsets import by_piece, encode_with_offsets, with_special_tokens
from lexel.pipeline.pieces import Pipeline

_pipelines = {}


def naive_offsets(definition, text, *, add_special_tokens=True, plain=False):
    rules = definition.rules
    pipeline = _pipelines.get(id(rules)) or _pipelines.setdefault(id(rules), Pipeline(rules))

    def encode(piece):
        return reference.encode_piece(definition, piece, plain=plain)

    measure = by_piece(pipeline, definition.model, encode)
    found = encode_with_offsets(pipeline, measure, lambda: definition, text, plain)
    return with_special_tokens(rules.post_processor, found) if add_special_tokens else found
