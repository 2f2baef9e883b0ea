"""What a class of transformers adds to a bare vocabulary: tokens, and the ids around a text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lexel.definition import MAX_VOCAB_SIZE, AddedToken, PostProcessor
from lexel.errors import FormatError
from lexel.formats.hf.config import TOKEN_LISTS, Config, content_of
from lexel.formats.hf.folder import ADDED
from lexel.formats.hf.json_node import Node, shown
from lexel.formats.hf.post_processor import bert_post_processor, roberta_post_processor
from lexel.formats.hf.vocab import FLAGS, checked_added

GPT2 = ("gpt2", "gptneo", "gptj", "gptbigcode", "codegen")
ROBERTA = ("roberta", "bart", "longformer", "led")


def listed_tokens(config: Config) -> Iterator[AddedToken]:
    listed = config.main["added_tokens_decoder"]
    for key in listed.get(dict, {}):
        if not (key.isascii() and key.isdigit() and len(key) <= len(str(MAX_VOCAB_SIZE))):
            raise listed.error(f"has the key {shown(key)}, which is not an id")
        yield stated_token(listed[key], int(key), special=False)


def added_tokens(
    config: Config, tokens: Sequence[str | None], implied: Iterable[AddedToken] = ()
) -> tuple[AddedToken, ...]:
    """What the folder's files add to the vocabulary `tokens`, and what its class has `implied`."""
    ids = {text: id for id, text in enumerate(tokens) if text is not None}
    found = {token.content: token for token in (*implied, *listed_tokens(config))}
    listed = config.main["added_tokens_decoder"]
    named = config.named_tokens()
    specials = [*named.values(), *config.own_tokens().values()]
    for key in TOKEN_LISTS:
        if isinstance(config.entry(key).value, list):
            specials += config.entry(key).items()
    by_content = {content_of(node): node for node in reversed(specials)}
    older = config.file(ADDED)
    for text in older.names():
        node = by_content.get(text, Node(text, older.file))
        found.setdefault(text, stated_token(node, older[text].id(), special=text in by_content))
    next_id = max([len(tokens), *(token.id + 1 for token in found.values())])
    for node in specials:
        if (text := content_of(node)) and text not in found:
            token = stated_token(node, ids.get(text, next_id), special=True)
            found[text] = replace(token, special=True)
            next_id += text not in ids
    found.pop("", None)
    if config.family in (*ROBERTA, "mpnet") and not listed.value:
        mask = named["mask"].value if "mask" in named else None
        if isinstance(mask, str) and mask:  # with no flags stated; it stands for " word"
            found[mask] = replace(found[mask], lstrip=True)
    taken = {id: text for text, id in ids.items()}
    for text, token in found.items():
        if taken.setdefault(token.id, text) != text or ids.get(text, token.id) != token.id:
            raise FormatError(f"{config.folder}: the files disagree on the id of {shown(text)}")
    return checked_added(listed, found.values())


def stated_token(node: Node, id: int, *, special: bool) -> AddedToken:
    fields = node if isinstance(node.value, dict) else Node(None, node.file)
    special = fields["special"].get(bool, special)
    usual = {"special": special, "normalized": not special}
    flags = {flag: fields[flag].get(bool, usual.get(flag, False)) for flag in FLAGS}
    return AddedToken(id, content_of(node), **flags)


def class_post_processor(config: Config, added: tuple[AddedToken, ...]) -> PostProcessor:
    ids = {token.content: token.id for token in added}
    named = config.named_tokens()

    def id_of(name: str) -> int:
        if name not in named or content_of(named[name]) not in ids:
            raise config.main[f"{name}_token"].error("is missing")
        return ids[content_of(named[name])]

    if config.family in (*ROBERTA, "mpnet"):
        trim = config.main["trim_offsets"].get(bool, True)
        keeps_space = trim and config.main["add_prefix_space"].get(bool, False)
        untrimmed = roberta_post_processor(id_of("cls"), id_of("sep"))
        return replace(untrimmed, trim_offsets=trim, trim_keeps_prefix_space=keeps_space)
    if config.family in ("bert", "albert", "debertav2"):
        return bert_post_processor(id_of("cls"), id_of("sep"))
    if config.family == "t5":
        end = id_of("eos")
        return PostProcessor((), (end,), (("A", 0), (end, 0), ("B", 0), (end, 0)))
    if config.family == "whisper":
        return _whisper_post_processor(config, ids, id_of("eos"))
    before, after = (
        (id_of(name),) if config.main[f"add_{name}_token"].get(bool, usual) else ()
        for name, usual in (("bos", config.family in ("llama", "gemma")), ("eos", False))
    )
    return PostProcessor.around(before, after)


def _whisper_post_processor(config: Config, ids: dict[str, int], end: int) -> PostProcessor:
    for key in ("language", "task", "predict_timestamps"):
        if config.main[key].value:
            raise config.main[key].unsupported("choosing Whisper's prompt without a tokenizer.json")
    opening = ("<|startoftranscript|>", "<|notimestamps|>")
    if missing := [text for text in opening if text not in ids]:
        raise FormatError(f"{config.folder}: Whisper's {missing[0]} is not among the added tokens")
    prefix = tuple(ids[text] for text in opening)
    return PostProcessor(
        prefix, (end,), (*((id, 0) for id in prefix), ("A", 0), ("B", 1), (end, 1))
    )
