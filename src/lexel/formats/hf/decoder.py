"""The decoder of a `tokenizer.json`."""

from collections.abc import Sequence
from dataclasses import replace

from lexel import decoders
from lexel.decoders import Decoder, Decoding, Fuse, MetaspaceDecoder, ReplaceDecoder, StripDecoder
from lexel.definition import Metaspace, Replace, Rules
from lexel.formats.hf import steps
from lexel.formats.hf.json_node import Json, Node
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.pipeline.pre_tokenizers import drops_spaces

_PLAIN = steps.by_type(decoders.WordPieceDecoder, decoders.SuffixDecoder, decoders.CtcDecoder)
_PLAIN |= steps.by_type(decoders.ByteFallback)
_WITH_SPACES = Decoding(False, steps=(decoders.WordPieceDecoder(None, cleanup=False),))


def read_decoding(node: Node, rules: Rules, model: Model) -> Decoding:
    if node.value is None:
        return _without_decoder(rules, model)
    chain = tuple(_decoder(kind, step) for kind, step in steps.steps_in(node, "decoders"))
    return _as_flags(chain) or Decoding(byte_level=False, steps=chain)


def decoder_json(decoding: Decoding) -> Json | None:
    if decoding == _WITH_SPACES:
        return None
    chain: Sequence[Decoder] = decoding.steps or [
        *([ReplaceDecoder(decoding.space_mark, " ")] if decoding.space_mark else []),
        *([decoders.ByteFallback()] if decoding.byte_tokens else []),
        Fuse(unspells=decoding.byte_level),
        *([StripDecoder(" ", 1, 0)] if decoding.strip_first_space else []),
    ]
    return steps.sequence_json("decoders", list(map(_step_json, chain)))


def _decoder(kind: str, node: Node) -> Decoder:
    match kind:
        case "ByteLevel" | "Fuse":
            return Fuse(unspells=kind == "ByteLevel")
        case "Metaspace":
            metaspace = steps.read_metaspace(node)
            return MetaspaceDecoder(metaspace.replacement, metaspace.prepend != "never")
        case "Replace":
            pattern, is_regex = steps.read_pattern(node["pattern"])
            return ReplaceDecoder(pattern, node["content"].get(str), is_regex)
        case "Strip":
            return StripDecoder(node["content"].character(), node["start"].id(), node["stop"].id())
    decoder: Decoder = steps.read_plain(_PLAIN, kind, node)
    return decoder


def _step_json(step: Decoder) -> Json:
    match step:
        case Fuse(unspells):
            return steps.byte_level_json(True) if unspells else {"type": "Fuse"}
        case MetaspaceDecoder(mark, strips_first):
            return steps.step_json(Metaspace(mark, "always" if strips_first else "never"))
    return steps.step_json(step)


def _as_flags(chain: tuple[Decoder, ...]) -> Decoding | None:
    decoding = Decoding(byte_level=False)
    joined = False  # whether the tokens are one text by now
    for step in chain:
        fresh = not joined and decoding.space_mark is None
        match step:
            case Fuse(unspells=True) if fresh and not decoding.byte_tokens:
                decoding, joined = Decoding(), True
            case Fuse(unspells=False):
                joined = True
            case decoders.ByteFallback() if not joined:
                decoding = replace(decoding, byte_tokens=True)
            case MetaspaceDecoder(mark, strips_first) if fresh:
                decoding = replace(decoding, space_mark=mark, strip_first_space=strips_first)
            case ReplaceDecoder(mark, " ", is_regex=False) if len(mark) == 1 and not (
                decoding.space_mark or decoding.byte_level
            ):
                decoding = replace(decoding, space_mark=mark)
            case StripDecoder(" ", 0 | 1 as start, 0) if joined and not decoding.strip_first_space:
                decoding = replace(decoding, strip_first_space=start == 1)
            case _:
                return None
    return decoding


def _without_decoder(rules: Rules, model: Model) -> Decoding:
    """The reference joins the tokens with spaces. That is kept where the text's own are lost."""
    if rules.byte_level:
        return Decoding()
    marks = [step.replacement for step in rules.pre_tokenizers if isinstance(step, Metaspace)]
    marks += [
        step.content
        for step in rules.normalizers
        if isinstance(step, Replace) and step.pattern == " " and len(step.content) == 1
    ]
    if not marks and (not isinstance(model, Bpe) or any(map(drops_spaces, rules.pre_tokenizers))):
        return _WITH_SPACES
    return Decoding(False, marks[0] if marks else None, model.byte_fallback)
