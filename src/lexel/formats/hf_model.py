"""The vocabulary, merges and added tokens of a `tokenizer.json`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lexel.definition import MAX_TOKEN_BYTES, MAX_VOCAB_SIZE, AddedToken, Model, byte_token
from lexel.formats.hf_node import Node, shown

# The reference numbers added tokens by itself, so one that follows an unused id keeps its own
# only as an entry of the vocabulary. This key, which the reference passes over, marks such a one.
ADDED_ONLY = "added_only"
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def check_kind(node: Node) -> None:
    """Refuse all but plain BPE. Old files do not name their kind, and are known by their keys."""
    fields = node.get(dict)
    if "merges" in fields:
        unnamed = "BPE"
    elif isinstance(fields.get("vocab"), list):
        unnamed = "Unigram"
    else:
        unnamed = "WordPiece" if "max_input_chars_per_word" in fields else "WordLevel"
    if (kind := node["type"].get(str, unnamed)) != "BPE":
        raise node.unsupported(f"{shown(kind)} (Lexel runs BPE only)")
    for key in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if node[key].value:
            raise node.unsupported(f"{key} {shown(node[key].value)}")


def read_model(node: Node) -> Model:
    vocab = node["vocab"].get(dict)
    model = Model(
        tokens=read_tokens(node["vocab"]),
        merges=read_merges(node["merges"], vocab),
        ignore_merges=node["ignore_merges"].get(bool, False),
        byte_fallback=node["byte_fallback"].get(bool, False),
        unk_id=None if (unk := node["unk_token"]).value is None else vocab.get(unk.get(str)),
        fuse_unk=node["fuse_unk"].get(bool, False),
    )
    _check_stand_ins(node["merges"], model, vocab)
    return model


def read_tokens(node: Node) -> tuple[str | None, ...]:
    vocab: dict[str, int] = node.get(dict)
    if len(vocab) > MAX_VOCAB_SIZE:
        raise node.error(f"is over the limit of {MAX_VOCAB_SIZE:,} tokens")
    for token, id in vocab.items():
        if type(id) is not int or not 0 <= id < MAX_VOCAB_SIZE:
            node[token].id()
    _check_lengths(node, vocab)
    tokens: list[str | None] = [None] * (max(vocab.values(), default=-1) + 1)
    for token, id in vocab.items():
        if tokens[id] is not None:
            raise node.error(f"gives the id {id} to both {shown(tokens[id])} and {shown(token)}")
        tokens[id] = token
    return tuple(tokens)


def read_merges(node: Node, vocab: dict[str, int]) -> tuple[tuple[int, int], ...]:
    merges = []
    entry: Any
    for entry in node.get(list):
        if type(entry) is str and entry.startswith("#version"):
            continue
        pair = entry.split(" ") if type(entry) is str else entry
        try:
            if type(pair) is not list:
                raise TypeError
            left, right = pair
            merges.append((vocab[left], vocab[right]))
            vocab[left + right]
        except KeyError as error:
            problem = f"{shown(error.args[0])} is not in the vocabulary"
            raise node.error(f"has {shown(entry)}, but {problem}") from None
        except (TypeError, ValueError):
            raise node.error(f"has {shown(entry)}, which is not a pair of tokens") from None
        if not (left and right):
            raise node.unsupported("a merge with an empty part")
    return tuple(dict.fromkeys(reversed(merges)))[::-1]  # of two alike, the later one counts


def read_added(node: Node, model: Model) -> tuple[Model, tuple[AddedToken, ...]]:
    """The added tokens, under the ids that the reference gives them: it ignores those stated."""
    if len(node.get(list, [])) > MAX_VOCAB_SIZE:
        raise node.error(f"is over the limit of {MAX_VOCAB_SIZE:,} tokens")
    next_id = len(model.ids)
    placed: set[int] = set()
    by_content: dict[str, AddedToken] = {}
    for entry in node.items([]):
        if not (content := entry["content"].get(str)):
            continue
        flags = {flag: entry[flag].get(bool) for flag in FLAGS}
        if earlier := by_content.get(content):
            id = earlier.id
            flags["special"] |= earlier.special
        elif content in model.ids:
            id = model.ids[content]
        else:
            id, next_id = next_id, next_id + 1
            if id < len(model.tokens) and model.tokens[id] is not None:
                raise entry.unsupported(
                    f"{shown(content)}, which would share the id {id} with "
                    f"{shown(model.tokens[id])} since the vocabulary skips ids,"
                )
        by_content[content] = AddedToken(id, content, **flags)
        if entry[ADDED_ONLY].get(bool, False):
            placed.add(id)
    return _without(model, placed), checked_added(node, by_content.values())


def checked_added(node: Node, tokens: Iterable[AddedToken]) -> tuple[AddedToken, ...]:
    added = tuple(sorted(tokens, key=lambda token: token.id))
    if added and added[-1].id >= MAX_VOCAB_SIZE:
        raise node.error(f"takes the vocabulary over the limit of {MAX_VOCAB_SIZE:,} tokens")
    _check_lengths(node, [token.content for token in added])
    return added


def _check_lengths(node: Node, tokens: Iterable[str]) -> None:
    node.utf8("".join(tokens))
    for token in tokens:
        if len(token) > MAX_TOKEN_BYTES // 4 and len(token.encode()) > MAX_TOKEN_BYTES:
            raise node.error(f"has {shown(token)}, over the limit of {MAX_TOKEN_BYTES:,} bytes")


def _check_stand_ins(node: Node, model: Model, vocab: dict[str, int]) -> None:
    """A token that stands in for other text must not merge: the result would not spell its text."""
    stand_ins = {vocab.get(byte_token(byte)) for byte in range(256) if model.byte_fallback}
    if stand_ins := (stand_ins | {model.unk_id}) - {None}:
        for pair in model.merges:
            if not stand_ins.isdisjoint(pair):
                parts = shown([model.tokens[id] for id in pair])
                raise node.unsupported(f"the merge {parts} of an unknown or byte-fallback token")


def _without(model: Model, ids: set[int]) -> Model:
    """The model without the tokens `ids`, if no merge or fallback has come to need them."""
    if not ids:
        return model
    tokens = [None if id in ids else token for id, token in enumerate(model.tokens)]
    while tokens and tokens[-1] is None:
        tokens.pop()
    trimmed = replace(model, tokens=tuple(tokens))
    parts = ((model.tokens[left], model.tokens[right]) for left, right in model.merges)
    known = trimmed.ids
    whole = all(a in known and b in known and f"{a}{b}" in known for a, b in parts)
    return trimmed if whole and model.unk_id not in ids else model
