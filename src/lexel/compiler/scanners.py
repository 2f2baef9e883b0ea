"""Choosing the kernel's scanner: the hand-written loop that splits text as a vocabulary's rules do.

Where there is none, the vocabulary takes the general path of `pipeline/general.py`.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

from lexel import definition as steps
from lexel.definition import Definition
from lexel.models.spelling import SPACE_MARK, spell, unspell
from lexel.pipeline import patterns

MAX_SHORT_WORD = 13  # bytes


class Style(IntEnum):
    """A family of patterns, for which the kernel has a scanner."""

    GENERAL = 0
    GPT2 = 1
    LLAMA = 2
    CASED = 3
    SENTENCEPIECE = 4


class Prefix(IntEnum):
    """Which segments, the stretches between added tokens, get a space in front."""

    NEVER = 0
    EVERY_SEGMENT = 1
    IF_MISSING = 2
    IF_MISSING_AT_START = 3


@dataclass(frozen=True)
class Plan:
    """How the kernel is to split text. See `Options` in native/tables/tables.hpp."""

    style: Style = Style.GENERAL
    digit_group: int = 0
    integers: bool = False
    contractions: bool = False
    whole_trailing_space: bool = False
    prefix: Prefix = Prefix.NEVER
    nfc: bool = False
    marks_are_letters: bool = False
    splits_at_spaces: bool = False
    phrases: tuple[tuple[int, tuple[int, ...]], ...] = ()  # an id, and the ids of its pieces
    obstacle: str = ""  # why the style is general


_PATTERNS = {
    patterns.GPT2: Plan(Style.GPT2),
    patterns.LLAMA3: Plan(Style.LLAMA, digit_group=3),
    patterns.CL100K: Plan(Style.LLAMA, digit_group=3, whole_trailing_space=True),
    patterns.QWEN2: Plan(Style.LLAMA, digit_group=1),
    patterns.QWEN35: Plan(Style.LLAMA, digit_group=1, marks_are_letters=True),
    patterns.O200K: Plan(Style.CASED, digit_group=3, contractions=True),
    patterns.TEKKEN: Plan(Style.CASED, digit_group=1),
    patterns.INTEGERS: Plan(Style.LLAMA, digit_group=4, integers=True),
}
_STYLE_NAMES = {
    Style.GPT2: "GPT-2 style",
    Style.LLAMA: "Llama 3 style",
    Style.CASED: "o200k style",
    Style.SENTENCEPIECE: "SentencePiece style",
}
_MARK_SPACES = steps.Replace(" ", SPACE_MARK)
_METASPACE_PREFIXES = {
    "always": Prefix.IF_MISSING,
    "first": Prefix.IF_MISSING_AT_START,
    "never": Prefix.NEVER,
}


def choose(definition: Definition) -> Plan:
    if not definition.rules.byte_level:
        return _sentencepiece_plan(definition)
    normalizers = set(definition.rules.normalizers)
    if normalizers - {steps.UnicodeForm("NFC")}:
        return Plan(obstacle="it has a normalizer other than NFC")
    plan = _byte_level_plan(definition)
    return replace(plan, nfc=bool(normalizers)) if plan.style else plan


def losses(definition: Definition, plan: Plan) -> list[str]:
    """The ways in which decoding the ids may not give the text back."""
    rules = definition.rules
    missing = definition.model.missing_bytes(rules.byte_level)
    spaces = any(
        isinstance(step, steps.Metaspace)
        or (isinstance(step, steps.ByteLevel) and step.add_prefix_space)
        for step in rules.pre_tokenizers
    )
    removes = any(getattr(step, "behavior", "") == "Removed" for step in rules.pre_tokenizers)
    doubled = rules.byte_level and any(
        token.content in definition.model.ids
        and unspell(token.content) not in (None, token.content.encode())
        for token in rules.added
    )
    reasons = {
        "it normalizes text": bool(rules.normalizers),
        "it adds or marks spaces": spaces or rules.decoding.strip_first_space,
        "it removes what it splits on": removes and not plan.style,
        "added tokens strip the spaces around them": any(t.lstrip or t.rstrip for t in rules.added),
        f"it lacks {missing} of the 256 bytes": missing > 0,
        "an added token shares its id with the bytes that it spells": doubled,
        "it decodes tokens as they are spelled": rules.byte_level != rules.decoding.byte_level,
    }
    return [reason for reason, holds in reasons.items() if holds]


def describe(definition: Definition) -> dict[str, object]:
    """The facts that `lexel inspect` shows, among them the path that was chosen and why."""
    model, rules, settings = definition.model, definition.rules, definition.settings
    plan = choose(definition)
    lost = losses(definition, plan)
    names = {
        name: f"{id} {(definition.token_bytes[id] or b'').decode(errors='replace')}"
        for name, id in settings.named_ids.items()
        if id < definition.vocab_size
    }
    return {
        "kind": f"{'byte' if rules.byte_level else 'character'}-level {model.KIND}",
        "vocab_size": definition.vocab_size,
        **model.facts(),
        "added_tokens": len(rules.added),
        "markers": sum(token.is_marker for token in rules.added),
        "named_tokens": names,
        "added_before": list(rules.post_processor.prefix),
        "added_after": list(rules.post_processor.suffix),
        "max_length": settings.max_length,
        "chat_templates": list(settings.chat_templates),
        "round_trip": f"no: {'; '.join(lost)}" if lost else "any bytes",
        "path": "native" if plan.style else "general",
        "scanner": _STYLE_NAMES.get(plan.style) or f"Oniguruma and Python, since {plan.obstacle}",
    }


def _byte_level_plan(definition: Definition) -> Plan:
    match definition.rules.pre_tokenizers:
        case (steps.ByteLevel(add_prefix_space, use_regex=True),):
            return Plan(Style.GPT2, prefix=Prefix.IF_MISSING if add_prefix_space else Prefix.NEVER)
        case (
            steps.Digits(individual=True),
            steps.ByteLevel(add_prefix_space=False, use_regex=True),
        ):
            return Plan(Style.GPT2, digit_group=1)
        case (
            steps.Split(pattern, "Isolated", _, is_regex=True)
            # The known patterns match all text, so to keep only their matches is to keep it all.
            | steps.Split(pattern, "Removed", invert=True, is_regex=True),
            steps.ByteLevel(add_prefix_space=False, use_regex=False),
        ):
            if plan := _PATTERNS.get(pattern) or _phrase_plan(pattern, definition):
                return plan
    return Plan(obstacle="the kernel has no scanner for the way it splits text")


def _phrase_plan(pattern: str, definition: Definition) -> Plan | None:
    model, added = definition.model, {token.id for token in definition.rules.added}
    if not model.takes_whole_words or not pattern.endswith("|" + patterns.INTEGERS):
        return None
    texts = (((unspell(token) or b"").decode("latin-1"), id) for token, id in model.ids.items())
    ids = {text: id for text, id in texts if id not in added and patterns.is_phrase(text)}
    if patterns.with_phrases(ids) != pattern:
        return None
    phrases = []
    for text, id in ids.items():
        pieces = [spell(piece.encode()) for piece in patterns.phrase_pieces(text)]
        if not all(piece in model.ids and len(piece) <= MAX_SHORT_WORD for piece in pieces):
            return None
        phrases.append((id, tuple(model.ids[piece] for piece in pieces)))
    return replace(_PATTERNS[patterns.INTEGERS], phrases=tuple(phrases))


def _sentencepiece_plan(definition: Definition) -> Plan:
    model, rules = definition.model, definition.rules
    # The reference merges a whole segment, and the kernel a word at a time. In these cases the two
    # would give different ids.
    if model.missing_bytes(byte_level=False):
        return Plan(obstacle="its byte fallback does not cover every byte")
    if model.takes_whole_words:
        return Plan(obstacle="it sets ignore_merges without being byte-level")
    if SPACE_MARK not in model.ids:
        return Plan(obstacle=f"it has no {SPACE_MARK} token")
    # The kernel keeps a space in place of its mark, so no added token may depend on the difference.
    for token in rules.added:
        has_spaces = " " in token.content or SPACE_MARK in token.content
        marks_late = not rules.normalizers and has_spaces
        if token.normalized and (token.lstrip or token.rstrip or marks_late):
            return Plan(obstacle=f"its normalized added token {token.content!r} involves spaces")
    match rules.normalizers, rules.pre_tokenizers:
        case (steps.Prepend("\u2581"), marking), () if marking == _MARK_SPACES:
            return Plan(Style.SENTENCEPIECE, prefix=Prefix.EVERY_SEGMENT)
        # Gemma's file splits at spaces after it has replaced them all, which does nothing.
        case (marking,), () | (steps.Split(" ", _, invert=False),) if marking == _MARK_SPACES:
            return Plan(Style.SENTENCEPIECE)
        case (), (steps.Metaspace("\u2581", prepend, split),):
            prefix = _METASPACE_PREFIXES[prepend]
            return Plan(Style.SENTENCEPIECE, prefix=prefix, splits_at_spaces=split)
    return Plan(obstacle="the kernel has no scanner for the way it normalizes and splits text")
