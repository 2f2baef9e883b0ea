"""The tokenizer that a GGUF file's standard keys describe."""

import unicodedata
from dataclasses import replace
from math import inf
from typing import TypeVar

from lexel.definition import AddedToken, Definition, PostProcessor, Rules, Settings
from lexel.errors import FormatError, UnsupportedError
from lexel.formats.gguf.families import Family
from lexel.formats.gguf.family_choice import family_of, is_smollm3
from lexel.formats.gguf.keys import (
    GGML,
    ID_KEYS,
    STOP_KEYS,
    Kind,
    chat_templates,
    listed_merges,
    listed_tokens,
    named_ids,
    padding_token,
    value_of,
)
from lexel.formats.gguf.metadata import Metadata
from lexel.formats.gguf.original_tokens import restore_unigram_tokens, wordpiece_token
from lexel.formats.hf.post_processor import bert_post_processor, roberta_post_processor
from lexel.formats.hf.unigram import MAX_SCORE, rough_float
from lexel.formats.ranks import merges_by_score
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.models.spelling import SPACE_MARK
from lexel.models.unigram import Unigram
from lexel.models.wordpiece import WordPiece

T = TypeVar("T")

_ADDED_KINDS = frozenset({Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED})
_USUAL_IDS = {"llama": {"unk": 0, "bos": 1, "eos": 2}, "t5": {"pad": 0, "eos": 1, "unk": 2}}
# Converters keep one EOS id of a model's several, so the others are known by their text.
_STOPS = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>"}
_STOPS |= {"<|end|>", "<|return|>", "<|call|>", "<|flush|>", "<|calls|>", "<|ifm|im_end|>"}
_STOPS |= {"<end_of_turn>", "<turn|>", "<|tool_response>", "<eos>", "<end_of_utterance>"}
_STOPS |= {"<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<\uff5cend\u2581of\u2581sentence\uff5c>"}


def from_standard_keys(metadata: Metadata, pattern: str | None) -> Definition:
    tokens = listed_tokens(metadata)
    model_name = value_of(metadata, GGML + "model", str, "")
    kinds = _per_token(metadata, "token_type", tokens, list[int]) or [Kind.NORMAL] * len(tokens)
    named = _USUAL_IDS.get(model_name, {}) | named_ids(metadata, len(tokens))
    if model_name == "bert":
        tokens = list(map(wordpiece_token, tokens, kinds))
        named = _wordpiece_ids(metadata, tokens, named)
    elif model_name == "t5":
        restore_unigram_tokens(tokens, kinds, named.get("mask"))
    family = family_of(metadata, tokens, pattern)
    for id in named.values():
        # Old converters left even EOS a normal token.
        if id < len(kinds) and kinds[id] == Kind.NORMAL and AddedToken(id, tokens[id]).is_marker:
            kinds[id] = Kind.CONTROL
    padding = {
        id
        for id, kind in enumerate(kinds)
        if kind != Kind.NORMAL and tokens[id] == padding_token(id)
    }
    named = {name: id for name, id in named.items() if id not in padding and id < len(tokens)}
    model = _model(metadata, family, tokens, kinds, padding, named.get("unk"))
    added = tuple(
        _added_token(id, (id < len(model.tokens) and model.tokens[id]) or tokens[id], kind, family)
        for id, kind in enumerate(kinds)
        if kind in _ADDED_KINDS and id not in padding and tokens[id]
    )
    if len({token.content for token in added}) < len(added):
        raise FormatError("an added token is listed twice")
    architecture = value_of(metadata, "general.architecture", str, "")
    if architecture == "phi3" and not family.decoding.byte_level:
        # Phi-3's turn markers swallow the spaces after them, which no key records.
        plain = ("<unk>", "<s>", "<|endoftext|>")
        added = tuple(replace(token, rstrip=token.content not in plain) for token in added)
    post_processor = _post_processor(metadata, family, tokens, named)
    rules = Rules(added, family.normalizers, family.pre_tokenizers, post_processor, family.decoding)
    declared = {value_of(metadata, key, int, -1) for key in STOP_KEYS}
    stops = {token.id for token in added if token.id in declared}
    if not is_smollm3(tokens):
        stops.update(_stops_by_text(added, family))
    settings = Settings(
        named_ids=named,
        stop_ids=tuple(sorted(stops - {named.get("eos")})),
        max_length=max(value_of(metadata, f"{architecture}.context_length", int, 0), 0) or None,
        chat_templates=chat_templates(metadata),
    )
    return Definition(model, rules, settings)


def _wordpiece_ids(metadata: Metadata, tokens: list[str], named: dict[str, int]) -> dict[str, int]:
    """BERT's names fill in for missing keys. New converters write [CLS] as BOS."""
    usual = {name: f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    found = {name: tokens.index(token) for name, token in usual.items() if token in tokens}
    cls = value_of(metadata, GGML + "cls_token_id", int, named.get("bos", -1))
    if 0 <= cls < len(tokens):
        found["cls"] = cls
    return found | named


def _per_token(metadata: Metadata, key: str, tokens: list[str], kind: type[list[T]]) -> list[T]:
    values = value_of(metadata, GGML + key, kind, [])
    if values and len(values) != len(tokens):
        raise FormatError(f"{GGML}{key} has {len(values):,} items for {len(tokens):,} tokens")
    return values


def _model(
    metadata: Metadata,
    family: Family,
    listed: list[str],
    kinds: list[int],
    padding: set[int],
    unk_id: int | None,
) -> Model:
    model_name = metadata[GGML + "model"]
    # Converters write a user-defined token with real spaces, even where the model has marks.
    spelled = [t.replace(" ", SPACE_MARK) for t in listed] if family.decoding.space_mark else listed
    tokens = [t if t and id not in padding else None for id, t in enumerate(spelled)]
    if model_name in ("bert", "t5") or _has_unigram_scores(metadata, spelled, kinds):
        if unk_id is None or tokens[unk_id] is None:
            raise FormatError(f"the file has no valid {ID_KEYS['unk']}")
        # What a user added behind the last of the model's own tokens is no part of the model.
        own = (id for id, token in enumerate(tokens) if token and kinds[id] != Kind.USER_DEFINED)
        size = max(max(own, default=0), unk_id) + 1
        if model_name == "bert":
            return WordPiece(_distinct(tokens, size), unk_id=unk_id)
        scores = _unigram_scores(metadata, listed, kinds)[:size]
        if model_name == "t5":
            # The reference reads the scores from JSON, and their last bit can decide a tie.
            scores = tuple(rough_float(repr(score)) for score in scores)
        by_llama = model_name == "llama"
        return Unigram(
            _distinct(tokens, size), scores, by_llama, unk_id=unk_id, byte_fallback=by_llama
        )
    byte_fallback = family.decoding.byte_tokens
    unk_id = unk_id if byte_fallback or family.writes_unknown else None
    ids = {token: id for id, token in enumerate(tokens) if token}
    # Added tokens behind the last ordinary one are no part of the model, as in tokenizer.json.
    ordinary = (id for id in ids.values() if kinds[id] not in _ADDED_KINDS)
    size = max(max(ordinary, default=-1), -1 if unk_id is None else unk_id) + 1
    if GGML + "merges" in metadata:
        merges = listed_merges(metadata, ids)
        if any(id >= size for id in ids.values()):
            made = (ids[spelled[left] + spelled[right]] for left, right in merges)
            size = max(size, max(made, default=0) + 1, max(map(max, merges), default=0) + 1)
    elif not byte_fallback:
        raise FormatError(f"{GGML}merges is missing; load the model's tokenizer.json")
    else:
        merges = _scored_merges(metadata, spelled, kinds, size)
    return Bpe(
        _distinct(tokens, size),
        merges,
        family.ignore_merges,
        fuse_unk=byte_fallback,
        byte_fallback=byte_fallback,
        unk_id=unk_id,
    )


def _distinct(tokens: list[str | None], size: int) -> tuple[str | None, ...]:
    """The first `size` tokens, none of which may be listed again."""
    ids = {token: id for id, token in enumerate(tokens)}
    for id, token in enumerate(tokens[:size]):
        if token is not None and ids[token] != id:
            raise FormatError(f"the ids {id} and {ids[token]} are both the token {token[:80]!r}")
    return tuple(tokens[:size])


def _has_unigram_scores(metadata: Metadata, tokens: list[str], kinds: list[int]) -> bool:
    """Whether a "llama" file holds a Unigram model, whose scores are logarithms and not ranks."""
    if metadata[GGML + "model"] != "llama" or GGML + "merges" in metadata:
        return False
    scores = _per_token(metadata, "scores", tokens, list[float])
    normal = [id for id in range(len(scores)) if kinds[id] == Kind.NORMAL]
    if all(scores[id].is_integer() for id in normal):
        return False
    # The converter drops the normalizer. By default that applies NFKC and removes extra spaces, so
    # only tokens that it would have changed show that the model had none.
    keeps_forms = not all(unicodedata.is_normalized("NFKC", tokens[id]) for id in normal)
    if not (keeps_forms and any(SPACE_MARK * 2 in token for token in tokens)):
        raise UnsupportedError(
            "the scores are those of a Unigram model, and the file does not record its normalizer; "
            "load the model's tokenizer.json or tokenizer.model"
        )
    return True


def _unigram_scores(metadata: Metadata, tokens: list[str], kinds: list[int]) -> tuple[float, ...]:
    scores = _per_token(metadata, "scores", tokens, list[float])
    if not scores or not all(abs(score) <= MAX_SCORE for score in scores):
        raise FormatError(f"{GGML}scores is missing, or has an item that is not a score")
    # Converters make up low scores for the others, which would lower the unknown token's.
    return tuple(s if k == Kind.NORMAL else 0.0 for s, k in zip(scores, kinds, strict=True))


def _scored_merges(
    metadata: Metadata, tokens: list[str], kinds: list[int], size: int
) -> tuple[tuple[int, int], ...]:
    scores = _per_token(metadata, "scores", tokens, list[float])
    normal = [score for score, kind in zip(scores, kinds, strict=False) if kind == Kind.NORMAL]
    if len(set(normal)) < 2:
        raise UnsupportedError(
            "the file has neither merges nor scores that order its tokens; "
            "load the model's tokenizer.json"
        )
    ids = {tokens[id]: id for id in range(size) if kinds[id] in (Kind.NORMAL, Kind.USER_DEFINED)}
    # SentencePiece takes user-defined tokens first, whatever score a converter gave them.
    ranked = [inf if k == Kind.USER_DEFINED else s for s, k in zip(scores, kinds, strict=True)]
    return merges_by_score(ids, ranked)


def _added_token(id: int, content: str, kind: int, family: Family) -> AddedToken:
    token = AddedToken(id, content, kind != Kind.USER_DEFINED, lstrip=content == family.lstrip)
    return replace(token, normalized=not family.decoding.space_mark and not token.is_marker)


def _post_processor(
    metadata: Metadata, family: Family, tokens: list[str], named: dict[str, int]
) -> PostProcessor:
    def id_of(name: str) -> int:
        if name not in named:
            key = ID_KEYS.get(name, ID_KEYS["bos"])
            raise FormatError(f"the file adds {name.upper()} but has no valid {key}")
        return named[name]

    def added(name: str, default: bool) -> tuple[int, ...]:
        return (
            (id_of(name),) if value_of(metadata, f"{GGML}add_{name}_token", bool, default) else ()
        )

    model_name = metadata[GGML + "model"]
    if model_name == "bert":  # llama.cpp too adds these two whatever the keys say
        layout = roberta_post_processor if tokens[id_of("cls")] == "<s>" else bert_post_processor
        return layout(id_of("cls"), id_of("sep"))
    around = PostProcessor.around(added("bos", family.adds_bos), added("eos", family.adds_eos))
    if model_name != "t5":
        return around
    if around.prefix and around.suffix:
        return roberta_post_processor(named["bos"], named["eos"])
    return replace(around, pair=tuple((item, 0) for item, _ in around.pair))


def _stops_by_text(added: tuple[AddedToken, ...], family: Family) -> set[int]:
    stops = _STOPS.union(family.stops)
    by_text = {token.content: token.id for token in added if token.content in stops}
    if by_text.keys() & {"<|return|>", "<|flush|>"}:
        by_text.pop("<|end|>", None)  # in Harmony's and Solar's formats it ends only a message
    # Gemma's "</s>" is an HTML tag, and not special.
    return {*by_text.values(), *(t.id for t in added if t.special and t.content == "</s>")}
