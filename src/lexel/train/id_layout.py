"""The 52K layout: bytes, integers, special tokens, then the ranges that are learned."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import accumulate, pairwise, product, starmap

from lexel.definition import AddedToken, ByteLevel, Definition, Rules, Settings, Split
from lexel.errors import InputError
from lexel.models.bpe import Bpe, require_bpe
from lexel.models.spelling import byte_placeholder, filler, spell, unspell
from lexel.pipeline import patterns
from lexel.tags import AGENTS, CHAINS
from lexel.train.recipe import BUILT_IN_SPECIALS, DOMAINS, INTEGER_COUNT, Recipe

_ROLES = {"pad": "<|pad|>", "bos": "<|bos|>", "eos": "<|eos|>"}


def foundation(recipe: Recipe) -> Definition:
    """The tokens that no corpus decides: bytes, integers, special tokens and operators."""
    # A digit's byte gets a placeholder, because the digit itself is among the integers.
    tokens = [byte_placeholder(b) if b in b"0123456789" else spell(bytes([b])) for b in range(256)]
    tokens += map(str, range(INTEGER_COUNT))
    named = recipe.named_specials
    places = range(len(named), recipe.budgets["special"])
    reserved = [f"<|reserved:{place - len(BUILT_IN_SPECIALS)}|>" for place in places]
    # Tags such as <answer> are not special, so `skip_special_tokens` keeps them for a parser.
    added = tuple(
        AddedToken(id, text, special=text.startswith("<|"))
        for id, text in enumerate(named + reserved, len(tokens))
    )
    ids = {token.content: token.id for token in added}
    settings = Settings(
        named_ids={role: ids[text] for role, text in _ROLES.items()},
        stop_ids=(ids["<|im_end|>"],),
        chat_templates={"default": chat_template(recipe.skills)},
        domains=tuple((span.start, name) for name, span in ranges(recipe).items() if span),
    )
    model = Bpe(tuple(tokens), (), ignore_merges=True)
    rules = Rules(added, pre_tokenizers=(Split(patterns.INTEGERS), ByteLevel()))
    definition = _with_operators(Definition(model, rules, settings), recipe.operators)
    # Windows line ends and the role "assistant" are common in use, even if a corpus lacks them.
    definition = grown(_made_whole(_made_whole(definition, "\r\n"), "\r\n\r\n"), ["assistant"])
    english = ranges(recipe)["english"]
    if (taken := definition.vocab_size - english.start) > len(english):
        raise InputError(f"budget.english: too small for the {taken} fixed tokens")
    return definition


def ranges(recipe: Recipe) -> dict[str, range]:
    sizes = {"byte": 256, "integer": INTEGER_COUNT}
    sizes |= {name: recipe.budgets[name] for name in ("special", *DOMAINS, "fgram")}
    edges = pairwise(accumulate(sizes.values(), initial=0))
    return dict(zip(sizes, starmap(range, edges), strict=True))


def chat_template(skills: Sequence[str]) -> str:
    body = files(__package__).joinpath("chat_template.jinja").read_text("utf-8")
    lists = {"agents": AGENTS, "skills": skills, "chain_count": CHAINS}
    return "".join(f"{{%- set known_{k} = {json.dumps(v)} %}}\n" for k, v in lists.items()) + body


def bpe_of(definition: Definition) -> Bpe:
    return require_bpe(definition.model, "Training")


def grown(
    definition: Definition, tokens: Iterable[str | None], merges: Iterable[tuple[int, int]] = ()
) -> Definition:
    """`definition` with `tokens`, in byte-level spelling, and `merges` added after its own."""
    model = bpe_of(definition)
    gap = [None] * (definition.vocab_size - len(model.tokens))
    model = replace(model, tokens=(*model.tokens, *gap, *tokens), merges=(*model.merges, *merges))
    return replace(definition, model=model)


def padded(definition: Definition, size: int) -> Definition:
    """Fill `definition` up to `size` ids, since a `tokenizer.json` cannot end in unused ones."""
    return grown(definition, map(filler, range(definition.vocab_size, size)))


def with_phrases(definition: Definition, phrases: Sequence[str]) -> Definition:
    return with_pattern(grown(definition, (spell(text.encode()) for text in phrases)), phrases)


def with_merges(definition: Definition, merges: Iterable[tuple[bytes, bytes]]) -> Definition:
    """`definition`, with more merges among the tokens that it has."""
    ids = definition.model.ids
    return grown(definition, [], [(ids[spell(left)], ids[spell(right)]) for left, right in merges])


def with_pattern(definition: Definition, phrases: Sequence[str]) -> Definition:
    """`definition`, with a pattern that finds `phrases`, which are among its tokens."""
    pre_tokenizers = (Split(patterns.with_phrases(phrases)), ByteLevel())
    return replace(definition, rules=replace(definition.rules, pre_tokenizers=pre_tokenizers))


def _with_operators(definition: Definition, operators: Sequence[str]) -> Definition:
    """Make the operators' merges the first of all, so that no other can cut into one."""
    by_length = sorted(operators, key=len, reverse=True)
    for operator in by_length:
        definition = _made_whole(definition, operator)
    # One merge can steal the start of another operator, as ".=" does in ".=>". So join those too.
    model = bpe_of(definition)
    merged = model.tokens[len(model.tokens) - len(model.merges) :]
    made = [unspell(token or "") or b"" for token in merged]
    for token, operator in product(map(bytes.decode, made), by_length):
        for shared in range(1, min(len(token), len(operator))):
            if token.endswith(operator[:shared]):
                definition = _made_whole(definition, token + operator[shared:])
    return definition


def _made_whole(definition: Definition, text: str) -> Definition:
    """Add merges until `text` is one token."""
    while len(ids := definition.model.tokenize(spell(text.encode()))) > 1:
        left, right = (definition.model.tokens[id] for id in ids[-2:])
        definition = grown(definition, [f"{left}{right}"], [(ids[-2], ids[-1])])
    return definition
