"""The tokenizer that a GGUF file's standard keys describe."""

from dataclasses import replace
from enum import IntEnum
from typing import TypeVar

from lexel._support.validation import validated
from lexel.definition import AddedToken, Definition, PostProcessor, Rules, Settings, check_size
from lexel.errors import FormatError, InputError, UnsupportedError
from lexel.formats.gguf.families import FAMILIES, NFC, SMOLLM3, Family, sentencepiece
from lexel.formats.gguf.metadata import Metadata
from lexel.formats.ranks import cuts
from lexel.formats.tiktoken.rust_regex import pre_tokenizers_for
from lexel.models.bpe import Bpe
from lexel.models.spelling import SPACE_MARK

T = TypeVar("T")

GGML = "tokenizer.ggml."
TEMPLATE = "tokenizer.chat_template"
ID_KEYS = {
    "bos": GGML + "bos_token_id",
    "eos": GGML + "eos_token_id",
    "unk": GGML + "unknown_token_id",
    "sep": GGML + "seperator_token_id",  # sic
    "pad": GGML + "padding_token_id",
    "mask": GGML + "mask_token_id",
}
STOP_KEYS = (GGML + "eot_token_id", GGML + "eom_token_id")


class Kind(IntEnum):
    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


_ADDED_KINDS = frozenset({Kind.UNKNOWN, Kind.CONTROL, Kind.USER_DEFINED})
_OTHER_MODELS = {"bert": "WordPiece", "t5": "Unigram", "rwkv": "RWKV's", "plamo2": "Unigram"}
# Converters keep one EOS id of a model's several, so the others are known by their text.
_STOPS = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>"}
_STOPS |= {"<|end|>", "<|return|>", "<|call|>", "<end_of_turn>", "<turn|>", "<eos>"}
_SMOLLM3_MARKERS = {128002: "<think>", 128012: "<|im_end|>", 128015: "<tool_call>"}


def value_of(metadata: Metadata, key: str, kind: type[T], default: T) -> T:
    return validated(metadata.get(key, default), kind, key)


def padding_token(id: int) -> str:
    """What converters write for a row of the embedding that no token has."""
    return f"[PAD{id}]"


def listed_tokens(metadata: Metadata) -> list[str]:
    tokens = value_of(metadata, GGML + "tokens", list[str], [])
    if not tokens:
        raise FormatError(
            "the file holds no tokenizer; of a model split into parts, open the first part"
        )
    check_size(len(tokens), max(map(len, map(str.encode, tokens))))
    return tokens


def listed_merges(metadata: Metadata, ids: dict[str, int]) -> tuple[tuple[int, int], ...]:
    pairs = []
    for merge in value_of(metadata, GGML + "merges", list[str], []):
        left, _, right = merge.partition(" ")
        if left not in ids or right not in ids or left + right not in ids:
            raise FormatError(f"the merge {merge[:80]!r} does not join two tokens into a third")
        pairs.append((ids[left], ids[right]))
    # Of a merge that is listed twice, the reference keeps the later.
    return tuple(reversed(dict.fromkeys(reversed(pairs))))


def named_ids(metadata: Metadata, count: int) -> dict[str, int]:
    """Converters write -1 or its unsigned twin for "none", so an id out of range is left out."""
    found = {name: value_of(metadata, key, int, -1) for name, key in ID_KEYS.items()}
    return {name: id for name, id in found.items() if 0 <= id < count}


def chat_templates(metadata: Metadata) -> dict[str, str]:
    keys = [key for key in metadata if f"{key}.".startswith(f"{TEMPLATE}.")]
    return {key[len(TEMPLATE) + 1 :] or "default": value_of(metadata, key, str, "") for key in keys}


def from_standard_keys(metadata: Metadata, pattern: str | None) -> Definition:
    tokens = listed_tokens(metadata)
    family = _with_declared_steps(_family(metadata, tokens, pattern), metadata)
    named = named_ids(metadata, len(tokens))
    if metadata[GGML + "model"] == "llama":
        named = {"unk": 0, "bos": 1, "eos": 2} | named  # SentencePiece's defaults
    kinds = _kinds(metadata, tokens, named)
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
    post_processor = _post_processor(metadata, family, named)
    rules = Rules(added, family.normalizers, family.pre_tokenizers, post_processor, family.decoding)
    declared = {value_of(metadata, key, int, -1) for key in STOP_KEYS}
    stops = {token.id for token in added if token.id in declared}
    if not _is_smollm3(tokens):
        stops.update(_stops_by_text(added))
    settings = Settings(
        named_ids=named,
        stop_ids=tuple(sorted(stops - {named.get("eos")})),
        max_length=max(value_of(metadata, f"{architecture}.context_length", int, 0), 0) or None,
        chat_templates=chat_templates(metadata),
    )
    return Definition(model, rules, settings)


def _family(metadata: Metadata, tokens: list[str], pattern: str | None) -> Family:
    model = value_of(metadata, GGML + "model", str, "")
    if model in ("llama", "gemma4"):
        if pattern is not None:
            raise InputError("a SentencePiece vocabulary has no pattern; leave out pattern=")
        prefix = value_of(metadata, GGML + "add_space_prefix", bool, model == "llama")
        return sentencepiece(space_prefix=prefix)
    if model != "gpt2":
        known = f" ({_OTHER_MODELS[model]})" if model in _OTHER_MODELS else ""
        raise UnsupportedError(f"the tokenizer model is {model[:80]!r}{known}; Lexel runs only BPE")
    if pattern in FAMILIES:
        return FAMILIES[pattern]
    name = value_of(metadata, GGML + "pre", str, "")
    if name not in FAMILIES and pattern is None:
        cause = f"the pre-tokenizer {name[:80]!r} is not one that Lexel knows"
        raise UnsupportedError(
            f"{cause if name not in ('', 'default') else 'the file names no pre-tokenizer'}; pass "
            'pattern= with a regex or a name such as "llama-bpe", "qwen2" or "gpt2", '
            "or load the model's tokenizer.json",
            option="pattern",
        )
    # Only a vocabulary made from ranks has more merges than tokens, and it takes tokens whole.
    from_ranks = len(value_of(metadata, GGML + "merges", list[str], [])) > len(tokens)
    family = FAMILIES.get(name, Family(ignore_merges=from_ranks))
    if _is_smollm3(tokens):
        family = SMOLLM3
    if pattern is None:
        return family
    return replace(family, pre_tokenizers=pre_tokenizers_for(pattern, drop_unmatched=False))


def _is_smollm3(tokens: list[str]) -> bool:
    """SmolLM3's files name other families, which add BOS or lack its `ignore_merges`."""
    return len(tokens) == 128256 and all(tokens[id] == t for id, t in _SMOLLM3_MARKERS.items())


def _with_declared_steps(family: Family, metadata: Metadata) -> Family:
    steps = ["remove_extra_whitespaces", "precompiled_charsmap"]
    steps += ["normalizer.lowercase", "normalizer.strip_accents"]
    steps += ["add_space_prefix"] if family.decoding.byte_level else []
    declared = [step for step in steps if metadata.get(GGML + step)]
    if value_of(metadata, GGML + "metaspace.prepend_scheme", str, "never") != "never":
        declared.append("metaspace.prepend_scheme")
    if declared:
        raise UnsupportedError(
            f"Lexel cannot reproduce {GGML}{declared[0]}; load the model's tokenizer.json"
        )
    others = tuple(step for step in family.normalizers if step not in NFC)
    nfc = value_of(metadata, GGML + "normalizer.nfc", bool, others != family.normalizers)
    return replace(family, normalizers=NFC + others if nfc else others)


def _kinds(metadata: Metadata, tokens: list[str], named: dict[str, int]) -> list[int]:
    kinds = _per_token(metadata, "token_type", tokens, list[int]) or [Kind.NORMAL] * len(tokens)
    for id in named.values():
        # Old converters left even EOS a normal token.
        if id < len(kinds) and kinds[id] == Kind.NORMAL and AddedToken(id, tokens[id]).is_marker:
            kinds[id] = Kind.CONTROL
    return kinds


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
) -> Bpe:
    byte_level = family.decoding.byte_level
    # Converters write a user-defined token with real spaces, even where the model has marks.
    spelled = listed if byte_level else [token.replace(" ", SPACE_MARK) for token in listed]
    ids = {token: id for id, token in enumerate(spelled) if token and id not in padding}
    # Added tokens behind the last ordinary one are no part of the model, as in tokenizer.json.
    ordinary = (id for id in ids.values() if kinds[id] not in _ADDED_KINDS)
    size = max(max(ordinary, default=-1), -1 if byte_level or unk_id is None else unk_id) + 1
    if GGML + "merges" in metadata:
        merges = listed_merges(metadata, ids)
        if any(id >= size for id in ids.values()):
            made = (ids[spelled[left] + spelled[right]] for left, right in merges)
            size = max(size, max(made, default=0) + 1, max(map(max, merges), default=0) + 1)
    elif byte_level:
        raise FormatError(f"{GGML}merges is missing; load the model's tokenizer.json")
    else:
        merges = _scored_merges(metadata, spelled, kinds, size)
    tokens = tuple(t if t and id not in padding else None for id, t in enumerate(spelled[:size]))
    for id, token in enumerate(tokens):
        if token is not None and ids[token] != id:
            raise FormatError(f"the ids {id} and {ids[token]} are both the token {token[:80]!r}")
    if byte_level:
        return Bpe(tokens, merges, family.ignore_merges)
    return Bpe(tokens, merges, byte_fallback=True, unk_id=unk_id, fuse_unk=True)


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
    # BPE's scores are ranks, and Unigram's are logarithms. GGUF gives both the same model name.
    if not all(score.is_integer() for score in normal):
        raise UnsupportedError("the scores are those of a Unigram model; Lexel runs only BPE")
    ids = {tokens[id]: id for id in range(size) if kinds[id] in (Kind.NORMAL, Kind.USER_DEFINED)}

    def priority(pair: tuple[int, int]) -> tuple[bool, float, int, int]:
        left, right = tokens[pair[0]], tokens[pair[1]]
        made = ids[left + right]
        # SentencePiece takes user-defined tokens first, whatever score a converter gave them.
        user_defined = kinds[made] == Kind.USER_DEFINED
        # On a tie, as between runs of spaces, it joins leftmost: the longest left part grows on.
        return user_defined, 0 if user_defined else scores[made], len(left), len(right)

    return tuple(sorted(cuts(ids, ids), key=priority, reverse=True))


def _added_token(id: int, content: str, kind: int, family: Family) -> AddedToken:
    token = AddedToken(id, content, kind != Kind.USER_DEFINED, lstrip=content == family.lstrip)
    return replace(token, normalized=family.decoding.byte_level and not token.is_marker)


def _post_processor(metadata: Metadata, family: Family, named: dict[str, int]) -> PostProcessor:
    def added(name: str, default: bool) -> tuple[int, ...]:
        if not value_of(metadata, f"{GGML}add_{name}_token", bool, default):
            return ()
        if name not in named:
            raise FormatError(f"the file adds {name.upper()} but has no valid {ID_KEYS[name]}")
        return (named[name],)

    return PostProcessor.around(added("bos", family.adds_bos), added("eos", family.adds_eos))


def _stops_by_text(added: tuple[AddedToken, ...]) -> set[int]:
    by_text = {token.content: token.id for token in added if token.content in _STOPS}
    if "<|return|>" in by_text:
        by_text.pop("<|end|>", None)  # in the Harmony format it ends a message, not the reply
    return set(by_text.values())
