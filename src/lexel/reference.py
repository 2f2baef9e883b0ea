"""The whole algorithm, naive on purpose: the kernel's specification, and the oracle of its tests.

No other module imports this one.

1. Added tokens are cut out of the text. What is left is normalized, and searched again.
2. The pre-tokenizers cut the rest into pieces.
3. The model turns each piece into ids (see `models/`).
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from lexel.decoders import run_steps
from lexel.definition import AddedToken, ByteLevel, Definition, Rules
from lexel.errors import InputError
from lexel.models.spelling import as_bytes, spell, unspell
from lexel.pipeline import unicode
from lexel.pipeline.added_tokens import as_normalized
from lexel.pipeline.alignment import Aligned, as_characters, part
from lexel.pipeline.normalizers import normalize
from lexel.pipeline.pre_tokenizers import basic_steps, pre_tokenize


def encode(
    definition: Definition,
    text: str | bytes,
    *,
    add_special_tokens: bool = True,
    plain: bool = False,
) -> list[int]:
    ids: list[int] = []
    for piece in pieces(definition.rules, text, plain=plain):
        ids += [piece] if isinstance(piece, int) else encode_piece(definition, piece, plain=plain)
    around = definition.rules.post_processor
    return [*around.prefix, *ids, *around.suffix] if add_special_tokens else ids


def pieces(
    rules: Rules, text: str | bytes, *, plain: bool = False, at_start: bool = True
) -> Iterator[int | bytes]:
    """Each added token's id, and between them the bytes of each piece.

    `plain` leaves the markers out of the added tokens. Text that is not `at_start` follows one.
    """
    added = [token for token in rules.added if not (plain and token.is_marker)]
    raw = {token.content: token for token in added if not token.normalized}
    late = {as_normalized(rules, token.content): token for token in added if token.normalized}
    characters, first = as_characters(text), 0 if at_start else 1
    for segment in _around(raw, (characters, range(first, first + len(characters)))):
        if isinstance(segment, int):
            yield segment
            continue
        for rest in _around(late, normalize(rules.normalizers, segment)):
            yield from [rest] if isinstance(rest, int) else _pre_tokenize(rules, rest)


def encode_piece(definition: Definition, piece: bytes, *, plain: bool = False) -> list[int]:
    """In plain text, a marker that the model makes is taken apart into its characters."""
    word = spell(piece) if definition.rules.byte_level else as_characters(piece)
    spellings = definition.marker_spellings if plain else {}
    ids = definition.model.tokenize(word)
    return [part for id in ids for part, _ in spellings.get(id, [(id, None)])]


def decode_bytes(
    definition: Definition, ids: Iterable[int], *, skip_special_tokens: bool = False
) -> bytes:
    tokens, decoding = definition.token_bytes, definition.rules.decoding
    skipped = {t.id for t in definition.rules.added if t.special and skip_special_tokens}
    kept = [id for id in ids if id not in skipped]
    for id in kept:
        if not 0 <= id < len(tokens) or tokens[id] is None:
            raise InputError(f"the id {id} is not in the vocabulary")
    if decoding.steps:
        return run_steps(decoding.steps, [definition.spellings[id] or "" for id in kept])
    data = b"".join(tokens[id] or b"" for id in kept)
    return data.removeprefix(b" ") if decoding.strip_first_space else data


def _around(tokens: Mapping[str, AddedToken], aligned: Aligned) -> Iterator[int | Aligned]:
    """The ids of `tokens`, matched leftmost and then longest, and the text between them."""
    text, done = aligned[0], 0
    longest_first = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
    for match in re.finditer(longest_first or "(?!)", text):
        token, (start, end) = tokens[match[0]], match.span()
        neighbours = text[start - 1 : start] + text[end : end + 1]
        if token.single_word and any(c in unicode.characters("word") for c in neighbours):
            continue
        if token.lstrip:
            start = max(done, len(text[:start].rstrip(unicode.characters("whitespace"))))
        if token.rstrip:
            end = len(text) - len(text[end:].lstrip(unicode.characters("whitespace")))
        if done < start:
            yield part(aligned, slice(done, start))
        if start < end:
            yield token.id
        done = end
    if done < len(text):
        yield part(aligned, slice(done, None))


def _pre_tokenize(rules: Rules, segment: Aligned) -> list[bytes]:
    found = pre_tokenize(basic_steps(rules.pre_tokenizers), segment)
    is_spelled = rules.byte_level and not isinstance(rules.pre_tokenizers[-1], ByteLevel)
    return [(unspell(piece) or b"") if is_spelled else as_bytes(piece) for piece, _ in found]
