"""The normalizers' tables; `Normalizer` in native/tables/steps.hpp describes them."""

from array import array
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from functools import cache
from itertools import groupby

from lexel import _kernel
from lexel import definition as steps
from lexel._support.regex_trees.sets import CODE_POINTS
from lexel._support.regex_trees.syntax import NoAutomatonError
from lexel.compiler.automata.automaton import Seam
from lexel.compiler.automata.passes import automaton_of, inserts_at_start
from lexel.compiler.packing import bundle, code_table, numbers, pair_table
from lexel.errors import UnsupportedError
from lexel.models.spelling import spell
from lexel.pipeline import unicode
from lexel.pipeline.charsmap import Charsmap, charsmap_of
from lexel.pipeline.normalizers import CharacterMap, risky_replacements

Step = steps.Normalizer | CharacterMap

# Mirrored in native/text/normalizers/.
_Kind = IntEnum("_Kind", "MAP FORM STRIP PREPEND REPLACE SPELL PRECOMPILED SENTENCEPIECE", start=0)
_COMBINING, _UNSTABLE, _JOINABLE = 1, 2, 64
_JOINS_NEXT, _JOINS_PREVIOUS, _REMOVED = 1, 2, 4
_CLASS_KEY = 31
_DUMMY_SPACES = ("none", "prefix", "suffix")
_MAX_ASCII_RANGES = 6
_MAX_JOINED = 4096


def normalizer_tables(chain: list[Step], rules: steps.Rules) -> list[bytes]:
    return [_tables(step, rules) for step in _with_maps_joined(chain)]


def _with_maps_joined(chain: list[Step]) -> Iterator[Step]:
    for are_maps, run in groupby(chain, lambda step: isinstance(step, CharacterMap)):
        joined: dict[int, str] = {}
        for step in run:
            if isinstance(step, CharacterMap):
                earlier = {code: new.translate(step.table) for code, new in joined.items()}
                joined = {**step.table, **earlier}
                if max(map(len, earlier.values()), default=0) > _MAX_JOINED:
                    raise UnsupportedError(
                        f"the normalizers turn a character into over {_MAX_JOINED:,}"
                    )
            else:
                yield step
        if are_maps:
            yield CharacterMap({code: new for code, new in joined.items() if new != chr(code)})


def _tables(step: Step, rules: steps.Rules) -> bytes:
    match step:
        case CharacterMap(table):
            return bundle(_header(_Kind.MAP), _map_tables(table))
        case steps.UnicodeForm(form):
            return _form_tables(form)
        case steps.Strip(left, right):
            return bundle(_header(_Kind.STRIP, left, right))
        case steps.Prepend(text):
            return bundle(_header(_Kind.PREPEND), text.encode())
        case steps.SpellBytes():
            return bundle(_header(_Kind.SPELL), numbers(map(ord, spell(bytes(range(256))))))
        case steps.Replace():
            if step in risky_replacements(rules) and inserts_at_start(step):
                raise NoAutomatonError("a match of nothing at the start, before other steps")
            return bundle(
                _header(_Kind.REPLACE), step.content.encode(), automaton_of(step).tables()
            )
        case steps.Precompiled(charsmap):
            return _precompiled_tables(charsmap_of(charsmap))
    assert isinstance(step, steps.SentencePieceNormalizer)
    dummy, rules_table = _DUMMY_SPACES.index(step.dummy_space), charsmap_of(step.charsmap)
    return bundle(
        _header(_Kind.SENTENCEPIECE, dummy, step.remove_extra_spaces),
        bundle(rules_table.trie, rules_table.replacements),
        _kernel.trie([symbol.encode() for symbol in dict.fromkeys(step.protected)]),
    )


def _header(kind: int, first: int = 0, second: int = 0) -> bytes:
    return numbers([kind, first, second])


def _traits_table(traits: Mapping[int, int]) -> bytes:
    """The characters to stop at. The ASCII ones are also given as ranges, for vectors to test."""
    values = bytearray(CODE_POINTS)
    for code, value in traits.items():
        values[code] = value
    runs = groupby(range(128), lambda code: 0 < values[code] < _JOINABLE)
    ranges = [(run[0], run[-1]) for stops, codes in runs if stops and (run := list(codes))]
    if len(ranges) > _MAX_ASCII_RANGES:
        ranges = [(ranges[0][0], ranges[-1][1])]
    return bundle(code_table(values, "B"), bytes(edge for pair in ranges for edge in pair))


def _map_tables(table: Mapping[int, str]) -> bytes:
    """ASCII that becomes other ASCII is changed while it is copied, and needs no stop."""
    quick = {c: ord(new) for c in range(128) if len(new := table.get(c, "")) == 1 and new.isascii()}
    places, texts = array("I", bytes(4 * CODE_POINTS)), bytearray(4)
    known: dict[str, int] = {}
    for code, new in table.items():
        if new not in known:
            known[new] = len(texts)
            texts += len(data := new.encode()).to_bytes(4, "little") + data
        places[code] = known[new]
    return bundle(
        _traits_table(dict.fromkeys(table.keys() - quick.keys(), 1)),
        bytes(quick.get(byte, byte) for byte in range(256)) if quick else b"",
        code_table(places, "I"),
        bytes(texts),
    )


@cache
def _form_tables(form: str) -> bytes:
    composes = form.endswith("C")
    traits = dict.fromkeys(unicode.joinable() if composes else (), _JOINABLE)
    for trait, codes in (
        (_COMBINING, unicode.combining_classes()),
        (_UNSTABLE, unicode.unstable(form)),
    ):
        traits |= {code: traits.get(code, 0) | trait for code in codes}
    facts = {(code, _CLASS_KEY): value for code, value in unicode.combining_classes().items()}
    for code, parts in unicode.decompositions(form).items():
        facts |= {(code, n): part for n, part in enumerate(parts)}
    compositions = pair_table(unicode.compositions() if composes else {})
    return bundle(
        _header(_Kind.FORM, composes), _traits_table(traits), pair_table(facts), compositions
    )


def _precompiled_tables(charsmap: Charsmap) -> bytes:
    singles = charsmap.single_characters()
    leaders = "\r" + unicode.characters("grapheme_prepend")
    followers = unicode.characters("grapheme_follower")
    traits = {code: _REMOVED for code, new in singles.items() if not new}
    traits |= {ord(c): traits.get(ord(c), 0) | _JOINS_PREVIOUS for c in followers}
    traits |= {ord(c): _JOINS_NEXT for c in leaders if charsmap.starts_a_key(c)}
    graphemes = automaton_of(steps.Split(unicode.grapheme_pattern()))
    # A character that a grapheme does not start with is lost if that grapheme is replaced whole.
    unsafe = {graphemes.class_of[ord(c)] for c in followers + "\n"}
    if any(map(charsmap.starts_a_key, leaders[1:])):
        unsafe = set(graphemes.class_of)
    seams = {pair: Seam.CHANGES if pair[0] in unsafe else s for pair, s in graphemes.seams.items()}
    return bundle(
        _header(_Kind.PRECOMPILED),
        _map_tables(singles),
        _traits_table(traits),
        replace(graphemes, seams=seams).tables(),
        bundle(charsmap.trie, charsmap.replacements),
    )
