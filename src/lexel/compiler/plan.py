"""How the kernel is to find a vocabulary's pieces: its normalizers, its stages and its scanner.

Only a pattern that no automaton can run sends a vocabulary to `pipeline/general.py`.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from lexel._support.regex import escape
from lexel._support.regex_trees.syntax import NoAutomatonError
from lexel.compiler.automata.automaton import Automaton, joined
from lexel.compiler.automata.passes import automaton_of
from lexel.compiler.normalizers import Step, normalizer_tables
from lexel.compiler.packing import bundle, numbers
from lexel.compiler.scanners import Scanner, Style, scanner_for
from lexel.definition import (
    ByteLevel,
    Definition,
    Metaspace,
    Prepend,
    SentencePieceNormalizer,
    Split,
    Strip,
)
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.models.spelling import SPACE_MARK, spell
from lexel.pipeline.normalizers import MARKING_SPACES, CharacterMap, basic_normalizers
from lexel.pipeline.pre_tokenizers import BasicStep, basic_steps

# A space has one byte and its mark three, so more words are short, and most text needs no change.
SWAP = {ord(" "): SPACE_MARK, ord(SPACE_MARK): " "}

# Mirrored in native/tables/steps.hpp.
_SPLIT, _MARK = range(2)
_PREPEND = ("never", "always", "first")


@dataclass(frozen=True)
class Plan:
    normalizers: list[bytes] = field(default_factory=list)
    stages: list[bytes] = field(default_factory=list)
    scanner: Scanner = field(default_factory=Scanner)
    # From the step that marks spaces on, the kernel's text has a space for each mark.
    swaps: bool = False
    swaps_in_normalizers: bool = False
    marks_starts: bool = False  # a step treats the start of a segment in a way of its own
    needs_origins: bool = False  # a step asks which piece came from the text's first character
    obstacle: str = ""  # why the kernel cannot find the pieces, if it cannot


def plan_for(definition: Definition) -> Plan:
    try:
        return _native_plan(definition)
    except NoAutomatonError as cause:
        return Plan(obstacle=f"a pattern has {cause}")


def _native_plan(definition: Definition) -> Plan:
    rules = definition.rules
    normalizers: list[Step] = list(basic_normalizers(rules.normalizers))
    chain = list(basic_steps(rules.pre_tokenizers))
    marks = [step for step in chain if isinstance(step, Metaspace)]

    may_swap = not rules.byte_level and _may_swap(definition.model)
    strips = any(t.normalized and (t.lstrip or t.rstrip) for t in rules.added)
    last = normalizers[-1] if normalizers else None
    is_marked = last == MARKING_SPACES or isinstance(last, SentencePieceNormalizer)
    early = may_swap and is_marked and not strips and not marks
    late = may_swap and [step.replacement for step in marks] == [SPACE_MARK]
    if early:
        normalizers.append(CharacterMap(SWAP))

    leading = chain[:1] if chain and isinstance(chain[0], Metaspace) else []
    rest = chain[len(leading) :]
    scanner = scanner_for(rest, definition) if not (early or late) else None
    if early or (late and leading):
        scanner = _unbridged_scanner(rest, definition)
    starts = Prepend | Strip | SentencePieceNormalizer
    asks_first = any(step.prepend == "first" for step in marks)
    return Plan(
        normalizer_tables(normalizers, rules),
        _stage_tables(leading if scanner else chain, early, late),
        scanner or Scanner(),
        swaps=early or late,
        swaps_in_normalizers=early,
        marks_starts=bool(marks) or any(isinstance(step, starts) for step in normalizers),
        needs_origins=asks_first and (bool(normalizers) or marks != leading),
    )


def _may_swap(model: Model) -> bool:
    """Where BPE drops or reorders characters, the reference's offsets depend on their sizes."""
    if isinstance(model, Bpe) and model.missing_bytes(byte_level=False):
        return SPACE_MARK in model.ids and model.unk_id is not None and not model.byte_fallback
    return SPACE_MARK in model.ids


def _unbridged_scanner(splits: list[BasicStep], definition: Definition) -> Scanner | None:
    """The reference merges a whole segment, and this a word at a time. Here the two agree."""
    model = definition.model
    if not isinstance(model, Bpe) or model.missing_bytes(byte_level=False):
        return None
    if model.ignore_merges or model.prefix or model.suffix:
        return None
    match splits:
        # Gemma's file splits at spaces after it has replaced them all, which does nothing.
        case [] | [Split(" ", _, invert=False)]:
            return Scanner(Style.SENTENCEPIECE)
        case [Split("\u2581", "MergedWithNext", invert=False)]:
            return Scanner(Style.SENTENCEPIECE, splits_at_spaces=True)
    return None


def _stage_tables(chain: list[BasicStep], is_swapped: bool, swaps_at_mark: bool) -> list[bytes]:
    stages: list[bytes | Automaton] = []
    is_spelled = False
    for step in _with_splits_together(chain):
        match step:
            case ByteLevel():
                is_spelled = True
            case Metaspace(mark, prepend):
                old, new = (SPACE_MARK, " ") if swaps_at_mark else (" ", mark)
                header = numbers([_MARK, _PREPEND.index(prepend)])
                stages.append(bundle(header, b"" if old == new else old.encode(), new.encode()))
                is_swapped |= swaps_at_mark
            case Split():
                automaton = automaton_of(step)
                if is_swapped:
                    automaton = automaton.with_swapped(*SWAP)
                _append(stages, automaton.on(spell(bytes(range(256)))) if is_spelled else automaton)
    header = numbers([_SPLIT, 0])
    return [one if isinstance(one, bytes) else bundle(header, one.tables()) for one in stages]


def _with_splits_together(chain: list[BasicStep]) -> list[BasicStep]:
    """To mark spaces and then split at the marks is to split at both and then mark them."""
    chain = chain.copy()
    for at in range(1, len(chain) - 1):
        match chain[at - 1 : at + 2]:
            case Split(), Metaspace(mark) as marking, Split(same, "MergedWithNext", False, False):
                if mark == same:
                    chain[at : at + 2] = Split(f" |{escape(mark)}", "MergedWithNext"), marking
    return chain


def _append(stages: list[bytes | Automaton], automaton: Automaton) -> None:
    """Splits that follow each other take one pass, unless its tables would be too large."""
    last = stages[-1] if stages else None
    if isinstance(last, Automaton) and len(last.class_of) == len(automaton.class_of):
        with suppress(NoAutomatonError):
            stages[-1] = joined(last, automaton)
            return
    stages.append(automaton)
