"""`AutoTokenizer`, and the options of `from_pretrained`. Its bases hold the other methods."""

import os
from dataclasses import replace
from typing import Any, Self

from lexel.compat.chat_methods import ChatMethods
from lexel.compat.editable_vocabulary import SAVED_OPTIONS
from lexel.definition import ByteLevel
from lexel.errors import UnsupportedError
from lexel.formats.hf.config import TOKEN_LISTS
from lexel.formats.resolver import is_encoding, resolve, resolve_tokenizer
from lexel.tokenizer import BUILT_IN, Tokenizer, load

_ADDING = ("add_bos_token", "add_eos_token")
_ATTRIBUTES = {*SAVED_OPTIONS, *_ADDING, "model_max_length", "chat_template"} - {*TOKEN_LISTS}
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")


class AutoTokenizer(ChatMethods):
    """A tokenizer with the calls and results of transformers', which it does not import."""

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str], **options: Any
    ) -> Self:
        """Takes what `lexel.load` takes, and transformers' options for the hub and the settings."""
        tokenizer, settings = _load(pretrained_model_name_or_path, **options)
        loaded = cls(tokenizer, os.fspath(pretrained_model_name_or_path))
        # Adding BOS or EOS comes last, since another option may name that token.
        for name in sorted(settings, key=_ADDING.__contains__):
            loaded._set_option(name, settings[name])
        return loaded

    def _set_option(self, name: str, value: Any) -> None:
        if name in _ATTRIBUTES:
            setattr(self, name, value)
        elif name == "add_prefix_space":
            self._set_prefix_space(value)
        elif name in TOKEN_LISTS and not isinstance(value, dict):
            self.extra_special_tokens = list(map(str, value or ()))
            self._add_missing(value or ())
        elif name.endswith("_token") and name.removesuffix("_token") in self._named:
            setattr(self, name, value)
            self._add_missing([] if value is None else [value])
        else:
            raise TypeError(f"Lexel's from_pretrained does not support the argument {name!r}")

    def _add_missing(self, tokens: Any) -> None:
        known = self.get_added_vocab()
        self.add_tokens([token for token in tokens if str(token) not in known], special_tokens=True)

    def _set_prefix_space(self, value: bool | None) -> None:
        steps = self._rules.pre_tokenizers
        byte_levels = [step for step in steps if type(step) is ByteLevel]
        if value is None or any(step.add_prefix_space == value for step in byte_levels):
            return
        if steps not in [(ByteLevel(prefix, use_regex=True),) for prefix in (True, False)]:
            raise UnsupportedError("add_prefix_space works only for the GPT-2 and RoBERTa families")
        self._change(
            pre_tokenizers=(ByteLevel(value, use_regex=True),),
            post_processor=replace(self._rules.post_processor, trim_keeps_prefix_space=value),
        )


def _load(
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
    """The tokenizer, and the options that are left to set on it.

    `trust_remote_code` is accepted and unused, since Lexel reads files and runs no code.
    """
    if not use_fast:
        raise UnsupportedError("use_fast=False asks for a slow tokenizer, and Lexel has none")
    hub = {name: value for name in _HUB_OPTIONS if (value := options.pop(name, None)) is not None}
    if subfolder or gguf_file or not (source in BUILT_IN or is_encoding(source)):
        if revision == "main" and os.path.exists(os.path.expanduser(source)):
            revision = None  # transformers' callers pass it for folders too
        if gguf_file:
            inner = "/".join(filter(None, [subfolder, gguf_file]))
            source = resolve(source, [inner], revision=revision, **hub) / inner
        else:
            source = resolve_tokenizer(source, revision, subfolder or "", **hub)
        revision = None
    tokenizer = load(source, revision=revision, pattern=pattern, special_tokens=special_tokens)
    return tokenizer, options
