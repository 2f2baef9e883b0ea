"""Building every table of native/tables/tables.hpp."""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from lexel import _kernel
from lexel.compiler.bpe import bpe_tables
from lexel.compiler.characters import character_tables
from lexel.compiler.packing import NO_ID, adjacent_bytes, bit_set, byte_pairs, numbers, pair_table
from lexel.compiler.scanners import Plan, Prefix, Style, choose, losses
from lexel.definition import AddedToken, Definition, Rules, check_size
from lexel.errors import FormatError, UnsupportedError
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.models.spelling import SPACE_MARK, unspell
from lexel.pipeline.added_tokens import by_phase
from lexel.pipeline.pieces import Pipeline

# In the order of `ModelKind` in native/tables/tables.hpp.
_MODEL_TABLES: dict[type[Model], Callable[..., dict[str, bytes]]] = {Bpe: bpe_tables}

# Mirrored in native/tables/tables.hpp.
_FLAGS_SHIFT = 20
_ANY_BYTE = 256
_FIRST_PHRASE_NODE = 1 << 20
_SHORT_SPELLING = 15
_LONG, _SPECIAL, _UNUSED = 16, 32, 64

_MAX_LEADS = 12  # past this, testing every byte against the openings is quicker
_EVERY_BYTE = range(256)


def build(definition: Definition) -> dict[str, bytes]:
    if not definition.vocab_size:
        raise FormatError("the vocabulary is empty")
    check_size(definition.vocab_size)
    check_size(longest_bytes=max(len(data or b"") for data in definition.token_bytes))
    model, rules, plan = definition.model, definition.rules, choose(definition)
    if type(model) not in _MODEL_TABLES:
        raise UnsupportedError(f"the kernel has no tables for a {model.KIND} model")
    words = _words(definition, plan)
    markers = _markers_to_spell(definition)
    raw, normalized = _added_tokens(rules, plan)
    bridged = _bridged(words, plan)
    keeps_text = not rules.post_processor.trim_offsets and not losses(definition, plan)
    options = [list(_MODEL_TABLES).index(type(model)), plan.style, plan.digit_group]
    options += [plan.integers, plan.contractions, plan.whole_trailing_space, plan.prefix, plan.nfc]
    options += [bool(markers), rules.decoding.strip_first_space, bool(plan.style) and keeps_text]
    return {
        "options": numbers(options),
        "prefix_ids": numbers(rules.post_processor.prefix),
        "suffix_ids": numbers(rules.post_processor.suffix),
        **character_tables(plan),
        **_MODEL_TABLES[type(model)](model, words, rules.byte_level),
        **_added_token_trie("raw", raw),
        **_added_token_trie("normalized", normalized),
        **_phrase_trie(plan.phrases),
        "marker_spellings": pair_table(markers),
        "bridged": bit_set(bridged),
        "uncuttable": bit_set(
            bridged
            | adjacent_bytes(words[id] for id, _ in plan.phrases)
            | _held_by_added_tokens([*raw.items(), *normalized.items()], plan)
        ),
        **_spelling_tables(definition),
    }


def _words(definition: Definition, plan: Plan) -> list[bytes]:
    """For each id, the text that its token matches: nothing, if no text can spell it."""
    tokens = [token or "" for token in definition.model.tokens]
    if definition.rules.byte_level:
        return [unspell(token) or b"" for token in tokens]
    if plan.style is Style.SENTENCEPIECE:
        tokens = ["" if " " in token else token.replace(SPACE_MARK, " ") for token in tokens]
    return [token.encode() for token in tokens]


def _markers_to_spell(definition: Definition) -> dict[tuple[int, int], int]:
    """`Definition.marker_spellings`, for just the markers that the model can really make."""
    model, spellings = definition.model, definition.marker_spellings
    if not spellings:
        return {}
    pipeline, made = Pipeline(definition.rules), model.building_blocks()

    def is_a_word(marker: AddedToken) -> bool:
        pieces = pipeline.pieces(marker.content, plain=True, at_start=False)
        return model.takes_whole_words and len(list(pieces)) == 1

    return {
        (marker.id, n): part
        for marker in definition.rules.added
        if marker.id in spellings and (marker.id in made or is_a_word(marker))
        for n, part in enumerate(spellings[marker.id])
    }


def _added_tokens(rules: Rules, plan: Plan) -> list[dict[bytes, AddedToken]]:
    """The raw and the normalized ones, by the text that the kernel finds them as."""
    raw, normalized = by_phase(rules) if plan.style else ({}, {})
    if plan.style is Style.SENTENCEPIECE:
        normalized = {text.replace(SPACE_MARK, " "): token for text, token in normalized.items()}
    return [{text.encode(): token for text, token in phase.items()} for phase in (raw, normalized)]


def _added_token_trie(phase: str, tokens: Mapping[bytes, AddedToken]) -> dict[str, bytes]:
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


def _phrase_trie(phrases: Sequence[tuple[int, tuple[int, ...]]]) -> dict[str, bytes]:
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


def _bridged(words: Sequence[bytes], plan: Plan) -> set[int]:
    """With no pattern, text is cut between any two bytes that no token spans: all but these."""
    if plan.style is not Style.SENTENCEPIECE:
        return set()
    return adjacent_bytes(words) - byte_pairs(_EVERY_BYTE, b" " if plan.splits_at_spaces else b"")


def _held_by_added_tokens(tokens: Iterable[tuple[bytes, AddedToken]], plan: Plan) -> set[int]:
    """The pairs of bytes that must not be cut apart for the added tokens' sake.

    They are those inside a token, and those at its ends if its match depends on its neighbours.
    """
    texts, firsts, lasts = [], set(), set()
    for text, token in tokens:
        texts.append(text)
        if token.single_word:
            firsts.add(text[0])
        if token.single_word or token.rstrip or plan.prefix is not Prefix.NEVER:
            lasts.add(text[-1])
    return adjacent_bytes(texts) | byte_pairs(_EVERY_BYTE, firsts) | byte_pairs(lasts, _EVERY_BYTE)


def _spelling_tables(definition: Definition) -> Mapping[str, bytes]:
    special = {token.id for token in definition.rules.added if token.special}
    entries, long_spellings = bytearray(), bytearray()
    for id, data in enumerate(definition.token_bytes):
        tag = _SPECIAL if id in special else 0
        if data is None:
            entries += struct.pack("15xB", _UNUSED)
        elif len(data) <= _SHORT_SPELLING:
            entries += struct.pack("15sB", data, tag | len(data))
        else:
            entries += struct.pack("<IH9xB", len(long_spellings), len(data), tag | _LONG)
            long_spellings += data
    return {"spellings": bytes(entries), "long_spellings": bytes(long_spellings)}
