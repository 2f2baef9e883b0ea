"""A folder's `tokenizer.json`, with what the other files change in it, as transformers 5 has it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lexel import definition as steps
from lexel.definition import AddedToken, Definition, Rules
from lexel.formats.hf import folder as files
from lexel.formats.hf import tokenizer_json
from lexel.formats.hf.class_tokens import GPT2, ROBERTA, listed_tokens, stated_token
from lexel.formats.hf.config import OWN_KEY, Config, content_of, read_config
from lexel.formats.hf.json_node import Node
from lexel.formats.hf.vocab import checked_added
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import patterns

_TRANSFORMERS = (5, 27, 1)
_MISTRALS = ("mistral", "mistral3", "voxtral", "ministral", "pixtral")
# The classes that follow add_prefix_space.
_BYTE_LEVEL = (*GPT2, *ROBERTA, "gptneox", "qwen2", "whisper", "deberta", "cohere")
_MARKING = ("llama", "xlmroberta", "camembert", "albert")


def read(path: Path) -> Definition:
    return tokenizer_json.read(_for_this_version(path), _amended)


def _for_this_version(path: Path) -> Path:
    """A config may list later editions of the file, each for a version of transformers onwards."""
    editions: dict[tuple[int, ...], Path] = {(): path}
    if path.name.lower() == files.TOKENIZER and files.versioned(path.parent):
        config = read_config(path.parent, family_matters=False)
        for node in config.main["fast_tokenizer_files"].items([]):
            if match := files.VERSIONED.fullmatch(node.get(str)):
                editions[*map(int, match[1].split("."))] = path.with_name(match[0])
    return editions[max(version for version in editions if version <= _TRANSFORMERS)]


def _amended(definition: Definition, config: Config) -> Rules:
    rules = _with_class_options(definition.rules, config)
    if _fixes_mistral(definition, config):
        fixed = steps.Split(patterns.TEKKEN), *rules.pre_tokenizers[1:]
        rules = replace(rules, pre_tokenizers=fixed)
    return replace(rules, added=_added(definition, config))


def _added(definition: Definition, config: Config) -> tuple[AddedToken, ...]:
    """A new token takes the next free id, whatever id the files state for it."""
    added = {token.content: token for token in definition.rules.added}
    ids, next_id = definition.model.ids, definition.vocab_size

    def add(token: AddedToken) -> None:
        nonlocal next_id
        earlier = added.get(token.content)
        id = earlier.id if earlier else ids.get(token.content, next_id)
        is_special = token.special or bool(earlier and earlier.special)
        added[token.content] = replace(token, id=id, special=is_special)
        next_id = max(next_id, id + 1)

    named, extras = config.special_tokens()
    # Lexel saves a name for a token that is not special under its own key too.
    kept = config.main[OWN_KEY]["named_ids"]
    names = set(map(content_of, named))
    names -= {text for text, token in added.items() if token.id in kept.get(dict, {}).values()}
    for token in sorted(_listed(definition, config), key=lambda token: token.id):
        if token.content:
            add(replace(token, special=token.special or token.content in names))
    for node in (*named, *extras):
        token = stated_token(node, 0, special=True)
        # A token that no file states, but the class has by default, must not grow the vocabulary.
        is_known = token.content in ids or not config.is_default(node)
        if token.content and token.content not in added and is_known:
            add(replace(token, special=token.special or node in named))
    return checked_added(config.main, added.values())


def _listed(definition: Definition, config: Config) -> Iterator[AddedToken]:
    if config.lists_added_tokens:
        yield from listed_tokens(config)
        return
    yield from definition.rules.added
    named, extras = config.special_tokens()
    specials = set(map(content_of, (*named, *extras)))
    own = {token.content for token in definition.rules.added}
    older = config.file(files.ADDED)
    for text in older.names():
        if text not in own and (id := older[text].id()) not in definition.rules.added_ids:
            yield stated_token(Node(text, older.file), id, special=text in specials)


def _with_class_options(rules: Rules, config: Config) -> Rules:
    """These classes set a step by the config, where the two files disagree."""
    options, family = config.main, config.family
    match rules.normalizers:
        case (steps.BertNormalizer() as bert,) if family in ("bert", "mpnet"):
            lowers = options["do_lower_case"].get(bool, bert.lowercase)
            strips = bert.strip_accents if lowers == bert.lowercase else lowers
            normalizer = replace(
                bert,
                lowercase=lowers,
                strip_accents=options["strip_accents"].get(bool, strips),
                handle_chinese_chars=options["tokenize_chinese_chars"].get(
                    bool, bert.handle_chinese_chars
                ),
            )
            return replace(rules, normalizers=(normalizer,))
    if family in _BYTE_LEVEL:
        return _with_byte_level_options(rules, config)
    if family in _MARKING and options["add_prefix_space"].value is False:
        return _without_first_mark(rules)
    return rules


def _with_byte_level_options(rules: Rules, config: Config) -> Rules:
    match rules.pre_tokenizers:
        case (*before, steps.ByteLevel() as last):
            spaces = config.main["add_prefix_space"].get(bool, last.add_prefix_space)
        case _:
            return rules
    around = rules.post_processor
    if config.family in ROBERTA:
        trims = config.main["trim_offsets"].get(bool, around.trim_offsets)
        if (trims, spaces) != (around.trim_offsets, last.add_prefix_space):
            around = replace(around, trim_offsets=trims, trim_keeps_prefix_space=trims and spaces)
    chain = *before, replace(last, add_prefix_space=spaces)
    return replace(rules, pre_tokenizers=chain, post_processor=around)


def _without_first_mark(rules: Rules) -> Rules:
    normalizers = tuple(step for step in rules.normalizers if step != steps.Prepend(SPACE_MARK))
    chain = tuple(
        replace(step, prepend="never") if isinstance(step, steps.Metaspace) else step
        for step in rules.pre_tokenizers
    )
    if (normalizers, chain) == (rules.normalizers, rules.pre_tokenizers):
        return rules
    decoding = replace(rules.decoding, strip_first_space=False)
    return replace(rules, normalizers=normalizers, pre_tokenizers=chain, decoding=decoding)


def _fixes_mistral(definition: Definition, config: Config) -> bool:
    """Some of Mistral's files have Llama's pattern by mistake. A config can ask for Tekken's."""
    return (
        config.main["fix_mistral_regex"].value is True
        and definition.vocab_size > 100_000
        and any(isinstance(step, steps.Split) for step in definition.rules.pre_tokenizers[:1])
        and config.file(files.MODEL_CONFIG)["model_type"].value in _MISTRALS
    )
