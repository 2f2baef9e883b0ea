"""The tries that find added tokens and phrases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from lexel import _kernel
from lexel.compiler.packing import NO_ID, bit_set, byte_pairs, numbers, pair_table
from lexel.definition import AddedToken

# Mirrored in native/tables/tables.hpp.
_FLAGS_SHIFT = 20
_ANY_BYTE = 256
_FIRST_PHRASE_NODE = 1 << 20

_MAX_LEADS = 12  # past this, testing every byte against the openings is quicker


def added_token_tables(phase: str, tokens: Mapping[bytes, AddedToken]) -> dict[str, bytes]:
    edges: dict[tuple[int, int], int] = {}
    accepts: dict[int, int] = {}
    seconds: defaultdict[int, set[int]] = defaultdict(set)
    for text, token in tokens.items():
        node = 0
        for byte in text:
            node = edges.setdefault((node, byte), len(edges) + 1)
        flags = token.is_marker | token.lstrip << 1 | token.rstrip << 2 | token.single_word << 3
        accepts[node] = token.id | flags << _FLAGS_SHIFT
        seconds[text[0]].update(text[1:2] or range(256))
    openings = set[int]().union(*(byte_pairs([first], rest) for first, rest in seconds.items()))
    leads = [(first, min(rest) if len(rest) == 1 else _ANY_BYTE) for first, rest in seconds.items()]
    return {
        f"{phase}.edges": pair_table(edges),
        f"{phase}.accepts": numbers(accepts.get(node, NO_ID) for node in range(len(edges) + 1)),
        f"{phase}.openings": bit_set(openings),
        f"{phase}.leads": numbers(sum(leads, ()) if len(leads) <= _MAX_LEADS else ()),
    }


def phrase_tables(phrases: Sequence[tuple[int, tuple[int, ...]]]) -> dict[str, bytes]:
    edges: dict[tuple[int, int], int] = {}
    accepts: dict[int, int] = {}
    for id, (node, *later) in phrases:
        for piece in later:
            node = edges.setdefault((node, piece), _FIRST_PHRASE_NODE + len(edges))
        accepts[node] = id
    return {
        "phrases.edges": pair_table(edges),
        "phrases.accepts": numbers(accepts.get(node, NO_ID) for node in edges.values()),
        "phrases.openings": bit_set(_kernel.phrase_opening(*ids[:2]) for _, ids in phrases),
    }
