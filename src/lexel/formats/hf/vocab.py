"""The vocabulary and the added tokens of a `tokenizer.json`."""

from collections.abc import Iterable

from lexel.definition import MAX_TOKEN_BYTES, MAX_VOCAB_SIZE, AddedToken, Definition
from lexel.errors import UnsupportedError
from lexel.formats.hf.json_node import Json, Node, shown
from lexel.models import Model
from lexel.models.bpe import Bpe

# The reference numbers added tokens by itself, so one that follows an unused id keeps its own
# only as an entry of the vocabulary. This key, which the reference passes over, marks such a one.
ADDED_ONLY = "added_only"
FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def read_tokens(node: Node) -> tuple[str | None, ...]:
    vocab: dict[str, int] = node.get(dict)
    if len(vocab) > MAX_VOCAB_SIZE:
        raise node.error(f"is over the limit of {MAX_VOCAB_SIZE:,} tokens")
    for token, id in vocab.items():
        if type(id) is not int or not 0 <= id < MAX_VOCAB_SIZE:
            node[token].id()
    check_lengths(node, vocab)
    tokens: list[str | None] = [None] * (max(vocab.values(), default=-1) + 1)
    for token, id in vocab.items():
        if tokens[id] is not None:
            raise node.error(f"gives the id {id} to both {shown(tokens[id])} and {shown(token)}")
        tokens[id] = token
    return tuple(tokens)


def read_added(node: Node, model: Model) -> tuple[Model, tuple[AddedToken, ...]]:
    """The added tokens, under the ids that the reference gives them: it ignores those stated."""
    if len(node.get(list, [])) > MAX_VOCAB_SIZE:
        raise node.error(f"is over the limit of {MAX_VOCAB_SIZE:,} tokens")
    next_id = model.size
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
    # Those entries are no part of the model, unless it has come to need one of them.
    needed = model.building_blocks() if placed and isinstance(model, Bpe) else set()
    if placed and placed.isdisjoint({*needed, model.unk_id}):
        model = model.without(placed)
    return model, checked_added(node, by_content.values())


def checked_added(node: Node, tokens: Iterable[AddedToken]) -> tuple[AddedToken, ...]:
    added = tuple(sorted(tokens, key=lambda token: token.id))
    if added and added[-1].id >= MAX_VOCAB_SIZE:
        raise node.error(f"takes the vocabulary over the limit of {MAX_VOCAB_SIZE:,} tokens")
    check_lengths(node, [token.content for token in added])
    return added


def check_lengths(node: Node, tokens: Iterable[str]) -> None:
    node.utf8("".join(tokens))
    for token in tokens:
        if len(token) > MAX_TOKEN_BYTES // 4 and len(token.encode()) > MAX_TOKEN_BYTES:
            raise node.error(f"has {shown(token)}, over the limit of {MAX_TOKEN_BYTES:,} bytes")


def vocab_json(definition: Definition) -> tuple[dict[str, int], list[Json]]:
    """The model's "vocab", and the file's "added_tokens"."""
    placed = {token.id: token.content for token in _needing_a_place(definition)}
    names = dict(enumerate(definition.model.tokens)) | placed
    added = [
        {"id": token.id, **token_json(token), **({ADDED_ONLY: True} if token.id in placed else {})}
        for token in definition.rules.added
    ]
    return {name: id for id, name in sorted(names.items()) if name is not None}, added


def token_json(token: AddedToken) -> Json:
    return {"content": token.content, **{flag: getattr(token, flag) for flag in FLAGS}}


def _needing_a_place(definition: Definition) -> list[AddedToken]:
    """The added tokens that keep their ids only as entries of the vocabulary."""
    ids, tokens = definition.model.ids, definition.model.tokens
    outside = [token for token in definition.rules.added if ids.get(token.content) != token.id]
    for token in outside:
        if token.content in ids or (token.id < len(tokens) and tokens[token.id] is not None):
            raise UnsupportedError(
                f"a tokenizer.json cannot hold the added token {shown(token.content)}: "
                f"the vocabulary has another token with its text or its id {token.id}"
            )
    in_turn = all(token.id == id for id, token in enumerate(outside, definition.model.size))
    return [] if in_turn else outside
