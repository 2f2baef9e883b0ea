"""The options of `AutoTokenizer.from_pretrained`."""

import os
from dataclasses import replace
from typing import Any

import lexel
from lexel.compat.vocabulary import NO_CLEAN_UP, SAVED_OPTIONS, Vocabulary, warn_once
from lexel.definition import ByteLevel, PostProcessor
from lexel.errors import InputError, UnsupportedError
from lexel.formats.hf.config import TOKEN_LISTS
from lexel.formats.hf.folder import HUB_FILES
from lexel.formats.resolver import resolve
from lexel.loading import BUILT_IN
from lexel.tokenizer import Tokenizer

_ATTRIBUTES = {*SAVED_OPTIONS, "model_max_length", "chat_template"} - {"extra_special_tokens"}
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")


def load(
    source: str | os.PathLike[str],
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    gguf_file: str | None = None,
    pattern: str | None = None,
    special_tokens: dict[str, int] | None = None,
    trust_remote_code: bool | None = None,
    use_fast: bool = True,
    **options: Any,
) -> tuple[Tokenizer, dict[str, Any]]:
    """The tokenizer, and the options that are left for `configure`.

    `trust_remote_code` grants a leave that Lexel never uses: it reads files and runs no code.
    """
    if not use_fast:
        raise UnsupportedError("use_fast=False asks for a slow tokenizer, and Lexel has none")
    given = {name: options.pop(name, None) for name in _HUB_OPTIONS}
    hub = {name: value for name, value in given.items() if value}
    if given["token"] is False:
        hub["token"] = False
    inner = "/".join(filter(None, [subfolder, gguf_file]))
    if source not in BUILT_IN or inner:
        if revision == "main" and os.path.exists(os.path.expanduser(source)):
            revision = None  # transformers' callers pass it for folders too
        names = [gguf_file] if gguf_file else HUB_FILES
        patterns = [f"{subfolder}/{name}" for name in names] if subfolder else names
        source, revision = resolve(source, patterns, revision=revision, **hub) / inner, None
    tokenizer = lexel.load(
        source, revision=revision, pattern=pattern, special_tokens=special_tokens
    )
    return tokenizer, options


def configure(vocabulary: Vocabulary, options: dict[str, Any]) -> None:
    framing = {
        name: options.pop(name) for name in ("add_bos_token", "add_eos_token") if name in options
    }
    for name, value in options.items():
        if name in _ATTRIBUTES:
            setattr(vocabulary, name, value)
        elif name == "add_prefix_space":
            _set_prefix_space(vocabulary, value)
        elif name == "clean_up_tokenization_spaces":
            if value:
                warn_once(NO_CLEAN_UP)
        elif name in TOKEN_LISTS and not isinstance(value, dict):
            vocabulary.extra_special_tokens = list(map(str, value or ()))
            _add_missing(vocabulary, value or ())
        elif name.removesuffix("_token") in vocabulary._named and name.endswith("_token"):
            setattr(vocabulary, name, value)
            _add_missing(vocabulary, [] if value is None else [value])
        else:
            raise TypeError(f"Lexel's from_pretrained does not support the argument {name!r}")
    for name, value in framing.items():
        setattr(vocabulary, name, value)


def reframe(vocabulary: Vocabulary, adds_bos: bool, adds_eos: bool) -> None:
    prefix = (vocabulary.bos_token_id,) if adds_bos else ()
    suffix = (vocabulary.eos_token_id,) if adds_eos else ()
    if None in prefix + suffix:
        raise InputError(f"there is no {'BOS' if None in prefix else 'EOS'} token to add")
    current = vocabulary._rules.post_processor
    if (prefix, suffix) != (current.prefix, current.suffix):
        vocabulary._change(post_processor=PostProcessor.around(prefix, suffix))


def without_special_tokens(vocabulary: Vocabulary) -> Tokenizer:
    """A tokenizer that reads special tokens as text. `plain=True` would spare no tag either."""
    rules = vocabulary._rules
    # Each keeps its id, which the post_processor may need, under a text that no input holds.
    added = [
        replace(t, content=f"\0{os.urandom(16).hex()}") if t.special else t for t in rules.added
    ]
    return vocabulary._compile(replace(rules, added=tuple(added)))


def _add_missing(vocabulary: Vocabulary, tokens: Any) -> None:
    known = vocabulary.get_added_vocab()
    vocabulary.add_tokens([t for t in tokens if str(t) not in known], special_tokens=True)


def _set_prefix_space(vocabulary: Vocabulary, value: bool) -> None:
    rules = vocabulary._rules
    if value is None or any(
        type(s) is ByteLevel and s.add_prefix_space == value for s in rules.pre_tokenizers
    ):
        return
    if rules.pre_tokenizers not in [
        (ByteLevel(prefix, use_regex=True),) for prefix in (True, False)
    ]:
        raise UnsupportedError("add_prefix_space works only for the GPT-2 and RoBERTa families")
    post_processor = replace(rules.post_processor, trim_keeps_prefix_space=value)
    vocabulary._change(
        pre_tokenizers=(ByteLevel(value, use_regex=True),), post_processor=post_processor
    )
