"""The normalizer and the pre-tokenizer of a `tokenizer.json`, and what all its steps share."""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, asdict, fields
from itertools import islice
from typing import Any, Literal, get_args

from lexel import definition as steps
from lexel._support.regex import compiled, escape
from lexel.errors import DetailedError, MissingExtraError, located
from lexel.formats.hf.json_node import Json, Node, shown
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline.charsmap import charsmap_of

MAX_STEPS = 64
MAX_PATTERN_CHARACTERS = 1 << 20
MAX_FIXED_LENGTH = 100_000

# The reference has no step for this normalizer. It is written as the sequence that comes nearest,
# with the true settings under this key, which the reference passes over.
SENTENCEPIECE = "sentencepiece"

_SCHEMES: tuple[Literal["always", "first", "never"], ...] = ("always", "first", "never")
# The steps, and the fields of steps, that the file has other names for.
_TYPES = {"SpellBytes": "ByteLevel", "SuffixDecoder": "BPEDecoder", "CtcDecoder": "CTC"}
_KEYS = {
    "left": "strip_left",
    "right": "strip_right",
    "text": "prepend",
    "individual": "individual_digits",
    "prepend": "prepend_scheme",
    "charsmap": "precompiled_charsmap",
}


def by_type(*kinds: type) -> dict[str, type]:
    return {_type_name(kind): kind for kind in kinds}


def _type_name(kind: type) -> str:
    return _TYPES.get(kind.__name__, kind.__name__.removesuffix("Decoder"))


_NORMALIZERS = by_type(steps.Lowercase, steps.StripAccents, steps.Strip, steps.Nmt)
_NORMALIZERS |= by_type(steps.SpellBytes)
_PRE_TOKENIZERS = by_type(steps.Digits, steps.BertPreTokenizer, steps.UnicodeScripts)
_PRE_TOKENIZERS |= by_type(steps.Whitespace, steps.WhitespaceSplit)


def read_normalizers(node: Node) -> tuple[steps.Normalizer, ...]:
    return tuple(_normalizer(kind, step) for kind, step in steps_in(node, "normalizers"))


def read_pre_tokenizers(node: Node) -> tuple[steps.PreTokenizer, ...]:
    found: list[steps.PreTokenizer] = []
    for kind, step in steps_in(node, "pretokenizers"):
        if kind in ("ByteLevel", "Metaspace") and steps.ByteLevel in map(type, found):
            raise step.unsupported(f"{kind} after ByteLevel")
        found.append(_pre_tokenizer(kind, step))
    return tuple(found)


def steps_in(node: Node, members: str) -> list[tuple[str, Node]]:
    """The type and fields of each step, with sequences laid flat."""

    def flat(step: Node) -> Iterator[tuple[str, Node]]:
        if (kind := step["type"].get(str)) != "Sequence":
            yield kind, step
        elif members == "normalizers" and _sentencepiece(step):
            yield SENTENCEPIECE, step
        else:
            for member in step[members].items():
                yield from flat(member)

    found = [] if node.value is None else list(islice(flat(node), MAX_STEPS + 1))
    if len(found) > MAX_STEPS:
        raise node.error(f"is over the limit of {MAX_STEPS} steps")
    return found


def read_plain(kinds: dict[str, type], kind: str, node: Node) -> Any:
    """A step whose fields are only flags and texts."""
    if kind not in kinds:
        raise node.unsupported(shown(kind))
    values = {}
    for field in fields(kinds[kind]):
        default = None if field.default is MISSING else field.default
        type = bool if field.type is bool else str
        values[field.name] = node[_KEYS.get(field.name, field.name)].get(type, default)
    return kinds[kind](**values)


def read_metaspace(node: Node) -> steps.Metaspace:
    prepends = node["add_prefix_space"].get(bool, True)
    scheme = node["prepend_scheme"].choice(_SCHEMES, "always" if prepends else "never")
    if not prepends and scheme != "never":
        raise node.error("has an add_prefix_space that contradicts its prepend_scheme")
    return steps.Metaspace(node["replacement"].character(), scheme, node["split"].get(bool, True))


def read_pattern(node: Node) -> tuple[str, bool]:
    is_regex = "Regex" in node.get(dict)
    pattern = node["Regex" if is_regex else "String"].get(str)
    if len(pattern) > MAX_PATTERN_CHARACTERS:
        raise node.error(f"is over the limit of {MAX_PATTERN_CHARACTERS:,} characters")
    try:
        compiled(pattern if is_regex else escape(pattern))
    except MissingExtraError as error:
        raise located(error, f"{node.file}: {node.place}") from None
    except DetailedError as error:
        raise node.error(f"cannot be used: {error}") from None
    return pattern, is_regex


def steps_json(members: str, chain: Sequence[Any]) -> Json | None:
    return sequence_json(members, [step_json(step) for step in chain])


def sequence_json(members: str, chain: list[Json]) -> Json | None:
    return {"type": "Sequence", members: chain} if len(chain) > 1 else next(iter(chain), None)


def step_json(step: Any) -> Json:
    match step:
        case steps.UnicodeForm(form):
            return {"type": form}
        case steps.ByteLevel(add_prefix_space, use_regex):
            return byte_level_json(add_prefix_space, use_regex=use_regex)
        case steps.SentencePieceNormalizer():
            own = {name: value for name, value in asdict(step).items() if name != "charsmap"}
            nearest = list(map(step_json, _nearest_steps(step)))
            return {"type": "Sequence", "normalizers": nearest, SENTENCEPIECE: own}
    values = {_KEYS.get(name, name): value for name, value in asdict(step).items()}
    if "is_regex" in values:
        values["pattern"] = {"Regex" if values.pop("is_regex") else "String": step.pattern}
    return {"type": _type_name(type(step)), **values}


def byte_level_json(prefix_space: bool, *, use_regex: bool = True) -> Json:
    options = {"add_prefix_space": prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **options}


def _normalizer(kind: str, node: Node) -> steps.Normalizer:
    match kind:
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return steps.UnicodeForm(kind)
        case "Prepend":
            if not node["prepend"].get(str):
                raise node.unsupported("a Prepend of nothing")
            return steps.Prepend(node["prepend"].get(str))
        case "Replace":
            pattern, is_regex = read_pattern(node["pattern"])
            return steps.Replace(pattern, node["content"].get(str), is_regex)
        case "BertNormalizer":
            lowers = node["lowercase"].get(bool)
            cleans, pads = node["clean_text"].get(bool), node["handle_chinese_chars"].get(bool)
            return steps.BertNormalizer(
                cleans, pads, node["strip_accents"].get(bool, lowers), lowers
            )
        case "Precompiled":
            return steps.Precompiled(_charsmap(node))
    if kind == SENTENCEPIECE and (own := _sentencepiece(node)):
        return own
    normalizer: steps.Normalizer = read_plain(_NORMALIZERS, kind, node)
    return normalizer


def _pre_tokenizer(kind: str, node: Node) -> steps.PreTokenizer:
    behaviors = get_args(steps.Behavior)
    match kind:
        case "Split":
            pattern, is_regex = read_pattern(node["pattern"])
            behavior = node["behavior"].choice(behaviors)
            return steps.Split(pattern, behavior, node["invert"].get(bool), is_regex)
        case "Punctuation":
            return steps.Punctuation(node["behavior"].choice(behaviors, "Isolated"))
        case "ByteLevel":
            adds_space = node["add_prefix_space"].get(bool)
            return steps.ByteLevel(adds_space, node["use_regex"].get(bool, True))
        case "Metaspace":
            return read_metaspace(node)
        case "CharDelimiterSplit":
            return steps.CharDelimiterSplit(node["delimiter"].character())
        case "FixedLength":
            if not 1 <= (length := node["length"].get(int, 5)) <= MAX_FIXED_LENGTH:
                raise node["length"].error(f"should be from 1 to {MAX_FIXED_LENGTH:,}")
            return steps.FixedLength(length)
    pre_tokenizer: steps.PreTokenizer = read_plain(_PRE_TOKENIZERS, kind, node)
    return pre_tokenizer


def _charsmap(node: Node) -> str:
    encoded = node["precompiled_charsmap"].get(str, "")
    try:
        charsmap_of(encoded)
    except DetailedError as error:
        raise node.error(f"cannot be used: {error}") from None
    return encoded


def _sentencepiece(sequence: Node) -> steps.SentencePieceNormalizer | None:
    """The normalizer that `sequence` stands for, unless someone has edited its steps."""
    if (own := sequence[SENTENCEPIECE]).value is None:
        return None
    step = steps.SentencePieceNormalizer(
        _charsmap(next(sequence["normalizers"].items(), own)),
        own["dummy_space"].choice(("prefix", "suffix", "none")),
        own["remove_extra_spaces"].get(bool),
        tuple(symbol.get(str) for symbol in own["protected"].items() if symbol.value),
    )
    return step if step_json(step)["normalizers"] == sequence["normalizers"].value else None


def _nearest_steps(step: steps.SentencePieceNormalizer) -> Iterator[steps.Normalizer]:
    if step.charsmap:
        yield steps.Precompiled(step.charsmap)
    if step.remove_extra_spaces:
        yield steps.Replace(r"\A +|(?<= ) +", "", is_regex=True)
    if step.dummy_space == "prefix":
        yield steps.Prepend(SPACE_MARK)
    yield steps.Replace(" ", SPACE_MARK)
    if step.remove_extra_spaces:
        yield steps.Replace(rf"(?<!{SPACE_MARK}){SPACE_MARK}++\z", "", is_regex=True)
    if step.dummy_space == "suffix":
        yield steps.Replace(r"\z", SPACE_MARK, is_regex=True)
