"""Turning a caller's options into settings, and refusing to mix two different runs."""

from dataclasses import fields
from datetime import date

import xxhash

from lexel.corpus.shards.manifest import DTYPES, ChatSettings, Manifest, Settings
from lexel.errors import InputError, switch_error
from lexel.tokenizer import Tokenizer, runtime_of

_IN_WORDS = {"prefix": "the ids before a document", "suffix": "the ids after a document"}


def choose_dtype(tokenizer: Tokenizer, format: str, dtype: str | None) -> str:
    if format not in DTYPES:
        raise InputError(f'no format {format!r}; choose "megatron" or "npy"')
    narrow, wide = DTYPES[format]
    fits = tokenizer.vocab_size <= 1 << 16
    if dtype not in (None, "uint16", "int32", "uint32"):
        raise InputError(f'no dtype {dtype!r} for shards; choose "uint16" or "{wide}"')
    if dtype == narrow and not fits:
        largest = tokenizer.vocab_size - 1
        raise InputError(f"uint16 cannot hold this tokenizer's ids, which reach {largest:,}")
    return narrow if fits and dtype in (None, narrow) else wide


def choose_prefix(tokenizer: Tokenizer, bos: bool | None, chat: bool) -> tuple[int, ...]:
    if chat and bos is not None:
        raise InputError("the chat template decides on BOS, so it cannot be turned on or off")
    usual = () if chat or bos is False else runtime_of(tokenizer).rules.post_processor.prefix
    if usual or not bos:
        return usual
    if tokenizer.bos_id is None:
        raise switch_error("this tokenizer has no BOS token", "--no-bos")
    return (tokenizer.bos_id,)


def choose_suffix(
    tokenizer: Tokenizer, eos: bool | None, separator: str | None, chat: bool
) -> tuple[int, ...]:
    if separator is not None:
        if eos is False:
            raise InputError("a separator and no EOS contradict each other")
        if (id := tokenizer.token_to_id(separator)) is None:
            raise InputError(f"the separator {separator!r} is not a token of this vocabulary")
        return (id,)
    if eos is False or (chat and not eos):  # a template ends each turn itself
        return ()
    if tokenizer.eos_id is not None:
        return (tokenizer.eos_id,)
    if usual := runtime_of(tokenizer).rules.post_processor.suffix:  # such as BERT's [SEP]
        return usual
    raise switch_error("this tokenizer has no EOS token, and no separator is given", "--no-eos")


def choose_chat(tokenizer: Tokenizer, today: date | None, earlier: Manifest | None) -> ChatSettings:
    """The template's checksum and the date. A resumed run keeps the date on which it began."""
    from lexel.chat import Chat

    Chat(tokenizer)  # without a template, refuse once and not for every record
    templates = repr(sorted(runtime_of(tokenizer).settings.chat_templates.items()))
    checksum = xxhash.xxh3_64_hexdigest(templates.encode())
    if today is None and earlier and earlier.settings.chat:
        return ChatSettings(checksum, earlier.settings.chat.date)
    return ChatSettings(checksum, f"{today or date.today():%Y-%m-%d}")


def check_same(earlier: Manifest, plan: Manifest, out: str) -> None:
    if difference := _difference(earlier, plan):
        raise InputError(
            f"{out} holds a run with {difference}; repeat that run's command, "
            "choose another folder, or delete this one"
        )


def _difference(earlier: Manifest, plan: Manifest) -> str | None:
    if earlier.fingerprint != plan.fingerprint:
        return "another tokenizer"
    if bool(earlier.settings.chat) != bool(plan.settings.chat):
        return "chat turned on" if earlier.settings.chat else "chat turned off"
    if earlier.settings.chat != plan.settings.chat:
        return "another chat template or date"
    for name in (setting.name for setting in fields(Settings)):
        then, now = getattr(earlier.settings, name), getattr(plan.settings, name)
        if then != now:
            then, now = (list(value) if name in _IN_WORDS else value for value in (then, now))
            return f"other settings ({_IN_WORDS.get(name, name)}: {then}, not {now})"
    for then, now in zip(earlier.inputs, plan.inputs, strict=False):
        if then.path != now.path:
            return f"other inputs ({then.name} in the place of {now.name})"
        if then.kind != now.kind:
            return f"other settings ({then.name} read as {then.kind}, not {now.kind})"
        if (then.size, then.version) != (now.size, now.version):
            return f"other inputs ({then.name} has changed since)"
    if len(earlier.inputs) != len(plan.inputs):
        return f"other inputs ({len(earlier.inputs)} files, not {len(plan.inputs)})"
    return None
