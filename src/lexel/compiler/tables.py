"""Building every table of native/tables/tables.hpp."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from lexel import _kernel
from lexel.compiler.bpe import bpe_tables
from lexel.compiler.characters import character_tables
from lexel.compiler.packing import (
    NO_ID,
    adjacent_bytes,
    bit_set,
    bundle,
    byte_pairs,
    numbers,
    pair_table,
    stand_in_ids,
)
from lexel.compiler.plan import SWAP, Plan, plan_for
from lexel.compiler.scanners import Style
from lexel.compiler.unigram import unigram_tables
from lexel.compiler.wordpiece import word_level_tables, wordpiece_tables
from lexel.definition import AddedToken, Definition, Rules, check_size
from lexel.errors import FormatError, UnsupportedError
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.models.spelling import unspell
from lexel.models.unigram import Unigram
from lexel.models.word_level import WordLevel
from lexel.models.wordpiece import WordPiece
from lexel.pipeline import unicode
from lexel.pipeline.added_tokens import by_phase
from lexel.pipeline.offsets import outer_spaces

# Each model's `ModelKind` in native/tables/tables.hpp, and what builds its tables.
_MODELS: dict[type[Model], tuple[int, Callable[..., dict[str, bytes]]]] = {
    Bpe: (0, bpe_tables),
    WordPiece: (1, wordpiece_tables),
    WordLevel: (1, word_level_tables),
    Unigram: (2, unigram_tables),
}

# Mirrored in native/tables/tables.hpp.
_FLAGS_SHIFT = 20
_ANY_BYTE = 256
_FIRST_PHRASE_NODE = 1 << 20
_SHORT_SPELLING = 15
_PART_FACTS = 3
_LONG, _SPECIAL, _UNUSED = 16, 32, 64

_MAX_LEADS = 12  # past this, testing every byte against the openings is quicker
_EVERY_BYTE = range(256)


def build(definition: Definition) -> dict[str, bytes]:
    if not definition.vocab_size:
        raise FormatError("the vocabulary is empty")
    check_size(definition.vocab_size)
    check_size(longest_bytes=max(len(data or b"") for data in definition.token_bytes))
    model, rules = definition.model, definition.rules
    if type(model) not in _MODELS:
        raise UnsupportedError(f"the kernel has no tables for a {model.KIND} model")
    has_fallbacks = set(stand_in_ids(model)[:-1]) != {NO_ID}
    if rules.byte_level and has_fallbacks and model.missing_bytes(byte_level=True):
        raise UnsupportedError("byte_fallback in a byte-level vocabulary that lacks some bytes")
    plan = plan_for(definition)
    kind, model_tables = _MODELS[type(model)]
    scanner, post_processor = plan.scanner, rules.post_processor
    word_of = partial(_word_of, rules.byte_level, plan.swaps)
    markers = _markers_to_spell(definition, word_of)
    raw, normalized = _added_tokens(rules, plan)
    bridged = _bridged(model, word_of, plan)
    phrases = (word_of(model.tokens[id] or "") for id, _ in scanner.phrases)
    options = [kind, not rules.byte_level, not plan.obstacle, scanner.style, scanner.digit_group]
    options += [scanner.integers, scanner.contractions, scanner.whole_trailing_space]
    options += [scanner.splits_at_spaces, plan.needs_origins, bool(markers)]
    options += [post_processor.trim_keeps_prefix_space]
    options += [rules.decoding.strip_first_space, bool(rules.decoding.steps)]
    return {
        "options": numbers(options),
        "prefix_ids": numbers(post_processor.prefix),
        "suffix_ids": numbers(post_processor.suffix),
        "normalizers": bundle(*plan.normalizers),
        "stages": bundle(*plan.stages),
        **character_tables(scanner),
        **model_tables(model, word_of, rules.byte_level),
        **_added_token_trie("raw", raw, plan),
        **_added_token_trie("normalized", normalized, plan),
        **_phrase_trie(scanner.phrases),
        "marker_spellings": pair_table(markers),
        "spelled_markers": bit_set(id & 0xFFFF for id, _ in markers),
        "bridged": bit_set(bridged),
        "uncuttable": bit_set(bridged | adjacent_bytes(phrases)),
        **_offset_tables(definition, word_of),
        **_spelling_tables(definition),
    }


def _word_of(byte_level: bool, swaps: bool, token: str) -> bytes:
    """The text that a token matches in the kernel: nothing, if no text can spell it."""
    if byte_level:
        return unspell(token) or b""
    return (token.translate(SWAP) if swaps else token).encode()


def _markers_to_spell(
    definition: Definition, word_of: Callable[[str], bytes]
) -> dict[tuple[int, int], int]:
    """`Definition.marker_spellings`, for just the markers that the model can really make."""
    model, spellings = definition.model, definition.marker_spellings
    if not spellings:
        return {}
    table: dict[tuple[int, int], int] = {}
    for id in spellings.keys() & (
        spellings if model.takes_whole_words else model.building_blocks()
    ):
        token = model.tokens[id] or ""
        for n, (part, span) in enumerate(spellings[id]):
            # A span that starts or ends inside a character takes in all of it.
            first, last = (
                len(token.encode()[:at].decode(errors="ignore")) for at in (span[0], span[1] - 1)
            )
            facts = part, len(word_of(token[:first])), max(len(word_of(token[: last + 1])) - 1, 0)
            table |= {(id, _PART_FACTS * n + k): fact for k, fact in enumerate(facts)}
    return table


def _added_tokens(rules: Rules, plan: Plan) -> list[dict[bytes, AddedToken]]:
    """The raw and the normalized ones, by the text that the kernel finds them as."""
    raw, normalized = ({}, {}) if plan.obstacle else by_phase(rules)
    if plan.swaps_in_normalizers:
        normalized = {text.translate(SWAP): token for text, token in normalized.items()}
    return [{text.encode(): token for text, token in phase.items()} for phase in (raw, normalized)]


def _added_token_trie(
    phase: str, tokens: Mapping[bytes, AddedToken], plan: Plan
) -> dict[str, bytes]:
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
        f"{phase}.uncuttable": bit_set(_held_together(tokens, plan)),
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


def _bridged(model: Model, word_of: Callable[[str], bytes], plan: Plan) -> set[int]:
    """With no pattern, text is cut between any two bytes that no token spans: all but these."""
    if plan.scanner.style is not Style.SENTENCEPIECE:
        return set()
    always_cut = byte_pairs(_EVERY_BYTE, b" " if plan.scanner.splits_at_spaces else b"")
    return adjacent_bytes(map(word_of, model.ids)) - always_cut


def _held_together(tokens: Mapping[bytes, AddedToken], plan: Plan) -> set[int]:
    """The pairs of bytes that must not be cut apart for the added tokens' sake.

    They are those inside a token, those at its ends if its neighbours matter to it or it to them,
    and those after whitespace that it may strip.
    """
    firsts, lasts = set(), set()
    for text, token in tokens.items():
        if token.single_word:
            firsts.add(text[0])
        if token.single_word or token.rstrip or plan.marks_starts:
            lasts.add(text[-1])
    if any(token.lstrip or token.rstrip for token in tokens.values()):
        lasts.update(space.encode()[-1] for space in unicode.characters("whitespace"))
    return adjacent_bytes(tokens) | byte_pairs(_EVERY_BYTE, firsts) | byte_pairs(lasts, _EVERY_BYTE)


def _offset_tables(definition: Definition, word_of: Callable[[str], bytes]) -> dict[str, bytes]:
    model, tokens = definition.model, [token or "" for token in definition.model.tokens]
    lengths = [len(word_of(token)) for token in tokens]
    for id in set(stand_in_ids(model)) - {NO_ID}:
        lengths[id] = 0
    spellings = zip(lengths, definition.token_bytes, strict=False)
    are_spelled = all(length == len(data or b"") for length, data in spellings)
    trims = definition.rules.post_processor.trim_offsets
    spaces = (count for token in tokens for count in outer_spaces(token)) if trims else ()
    return {
        "lengths": b"" if are_spelled else array("H", lengths).tobytes(),
        "outer_spaces": array("H", spaces).tobytes(),
    }


def _spelling_tables(definition: Definition) -> Mapping[str, bytes]:
    entries, long_spellings = bytearray(), bytearray()
    for id, data in enumerate(definition.token_bytes):
        tag = _SPECIAL if id in definition.rules.special_ids else 0
        if data is None:
            entries += struct.pack("15xB", _UNUSED)
        elif len(data) <= _SHORT_SPELLING:
            entries += struct.pack("15sB", data, tag | len(data))
        else:
            entries += struct.pack("<IH9xB", len(long_spellings), len(data), tag | _LONG)
            long_spellings += data
    return {"spellings": bytes(entries), "long_spellings": bytes(long_spellings)}
