"""The part of `AutoTokenizer` that needs no text: its tokens, their names, and saving."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from lexel import definition
from lexel.decoders import run_steps
from lexel.definition import Definition, PostProcessor, Rules
from lexel.errors import InputError
from lexel.formats.hf.config import NAMES, TOKEN_LISTS
from lexel.models import Model
from lexel.models.bpe import Bpe
from lexel.tokenizer import Tokenizer, from_definition, runtime_of

NO_MAX_LENGTH = int(1e30)  # transformers' value, which callers compare with

_NO_CLEAN_UP = (
    "as in transformers, clean_up_tokenization_spaces does nothing for BPE, whose text it damages"
)
SAVED_OPTIONS = (
    "padding_side",
    "truncation_side",
    "model_input_names",
    "extra_special_tokens",
    "split_special_tokens",
    "clean_up_tokenization_spaces",
    "sanitize_control_tokens",
    "chat_control_tokens",
)

_INPUT_NAMES = ("input_ids", "attention_mask")
_WORD_END = "</w>"
_NEEDLESSLY_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


@dataclass(frozen=True)
class AddedToken:
    """A token for `add_tokens`. The class of this name in transformers does as well."""

    content: str
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    normalized: bool | None = None  # None for "unless it is special"
    special: bool = False

    def __str__(self) -> str:
        return self.content


class EditableVocabulary:
    """Unlike a `Tokenizer`, this changes: it compiles a new one when a change needs it."""

    is_fast = True
    clean_up_tokenization_spaces = False  # for what was pickled without it
    pad_token_type_id = 0

    def __init__(self, tokenizer: Tokenizer, name_or_path: str = "") -> None:
        settings = runtime_of(tokenizer).settings
        self.__dict__["_named"] = dict.fromkeys(NAMES)
        self._compiled = tokenizer
        self._rules = runtime_of(tokenizer).rules
        self._is_stale = False
        for name, id in settings.named_ids.items():
            self._named[name] = self._convert_id_to_token(id)
        config = dict(settings.config)
        extras: Any = next(filter(None, map(config.get, TOKEN_LISTS)), [])
        self.extra_special_tokens = (
            list(map(_saved_text, extras)) if isinstance(extras, list) else []
        )
        # A model can name tokens of its own, such as "image_token".
        for key, token in (config | (extras if isinstance(extras, dict) else {})).items():
            if key.endswith("_token") and isinstance(token, str | dict):
                self._named[key.removesuffix("_token")] = _saved_text(token)
        self.name_or_path = name_or_path
        self.model_max_length: int = settings.max_length or NO_MAX_LENGTH
        self.model_input_names = list(config.get("model_input_names") or _INPUT_NAMES)
        self.padding_side: str = config.get("padding_side") or "right"
        self.truncation_side: str = config.get("truncation_side") or "right"
        self.split_special_tokens = bool(config.get("split_special_tokens"))
        self.clean_up_tokenization_spaces = bool(config.get("clean_up_tokenization_spaces"))
        self.sanitize_control_tokens = bool(config.get("sanitize_control_tokens"))
        self.chat_control_tokens: list[str] | None = config.get("chat_control_tokens")
        templates = dict(settings.chat_templates)
        self.chat_template = (
            templates["default"] if [*templates] == ["default"] else templates or None
        )

    @property
    def tokenizer(self) -> Tokenizer:
        """Lexel's own tokenizer, with every token that has been added."""
        if self._is_stale:
            self._compiled = self._compile(self._rules)
            self._is_stale = False
        return self._compiled

    def __getattr__(self, attribute: str) -> Any:
        """`eos_token`, `eos_token_id` and their like."""
        name, _, kind = attribute.rpartition("_token")
        if name not in self.__dict__.get("_named", ()) or kind not in ("", "_id"):
            raise AttributeError(f"Lexel's AutoTokenizer has no attribute {attribute!r}")
        token = self._named[name]
        return self.convert_tokens_to_ids(token) if kind and token is not None else token

    def __setattr__(self, attribute: str, value: Any) -> None:
        name, _, kind = attribute.rpartition("_token")
        if name not in self.__dict__.get("_named", ()) or kind not in ("", "_id"):
            super().__setattr__(attribute, value)
        elif value is None:
            self._named[name] = None
        elif not kind:
            self._named[name] = _content(value)
        elif (token := self._convert_id_to_token(value)) is not None:
            self._named[name] = token
        else:
            raise InputError(f"{attribute}: no token has the id {value}")

    def __getstate__(self) -> dict[str, Any]:
        """Caches stay out, so that `datasets` knows a used tokenizer for the same one."""
        state = {**self.__dict__, "_compiled": self.tokenizer, "_is_stale": False}
        return {name: value for name, value in state.items() if not name.startswith("_cached")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _named=dict(state["_named"]))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(name_or_path={self.name_or_path!r}, len={len(self)}, "
            f"special_tokens={self.special_tokens_map})"
        )

    def __len__(self) -> int:
        last = self._rules.added[-1].id if self._rules.added else 0
        return max(self._compiled.vocab_size, last + 1)

    @property
    def vocab_size(self) -> int:
        """Without the added tokens, as in transformers."""
        return len(self._model.ids)

    def get_vocab(self) -> dict[str, int]:
        """Each token, as `tokenizer.json` spells it, with its id."""
        return self._model.ids | self._cached_added_ids

    def get_added_vocab(self) -> dict[str, int]:
        """Each added token's text, with its id."""
        return dict(self._cached_added_ids)

    vocab = property(get_vocab)
    added_tokens_encoder = property(get_added_vocab)

    @property
    def added_tokens_decoder(self) -> dict[int, AddedToken]:
        """The added tokens, by id."""
        return {
            t.id: AddedToken(t.content, t.single_word, t.lstrip, t.rstrip, t.normalized, t.special)
            for t in self._rules.added
        }

    @property
    def special_tokens_map(self) -> dict[str, str]:
        """The text of each named token, under keys such as `eos_token`."""
        return {f"{name}_token": text for name, text in self._named.items() if text is not None}

    @property
    def all_special_tokens(self) -> list[str]:
        """The named tokens, and then the extra special tokens."""
        return list(dict.fromkeys([*self.special_tokens_map.values(), *self.extra_special_tokens]))

    @property
    def all_special_ids(self) -> list[int]:
        """The ids of `all_special_tokens`."""
        return list(self.convert_tokens_to_ids(self.all_special_tokens))

    @property
    def extra_special_tokens_ids(self) -> list[int]:
        """The ids of the special tokens that have no name of their own."""
        return list(self.convert_tokens_to_ids(self.extra_special_tokens))

    def convert_tokens_to_ids(self, tokens: str | Iterable[str]) -> Any:
        """The id of a token, or a list for several. One that is lacking gets the unknown id."""
        if not isinstance(tokens, str):
            return [self.convert_tokens_to_ids(_content(token)) for token in tokens]
        id = self._id_of(tokens)
        return self._id_of(self._named["unk"]) if id is None and self._named["unk"] else id

    def convert_ids_to_tokens(self, ids: Any, skip_special_tokens: bool = False) -> Any:
        """The token of an id as `tokenizer.json` spells it, or a list for several."""
        ids = as_lists(ids)
        if isinstance(ids, int):
            return self._convert_id_to_token(ids)
        skipped = set(self.all_special_ids if skip_special_tokens else ())
        return [self._convert_id_to_token(id) for id in map(int, ids) if id not in skipped]

    def convert_tokens_to_string(self, tokens: Iterable[str]) -> str:
        """The text that the tokens decode to."""
        tokens = tuple(tokens)
        if steps := self._rules.decoding.steps:
            return run_steps(steps, list(tokens)).decode(errors="replace")
        added = [
            definition.AddedToken(*t) for t in enumerate(tokens) if t[1] in self._cached_added_ids
        ]
        rules = Rules(tuple(added), decoding=self._rules.decoding)
        data = b"".join(filter(None, Definition(Bpe(tokens, ()), rules).token_bytes))
        text = data.decode(errors="replace")
        return text.removeprefix(" ") if rules.decoding.strip_first_space else text

    def decode(
        self,
        token_ids: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> Any:
        """The text of some ids, or a list of texts for a batch."""
        ids = as_lists(token_ids["input_ids"] if isinstance(token_ids, Mapping) else token_ids)
        ids = [ids] if isinstance(ids, int) else ids
        cleans_up = self._cleans_up(clean_up_tokenization_spaces)
        if ids and isinstance(ids[0], list | tuple):
            texts = self.tokenizer.decode_batch(ids, skip_special_tokens=skip_special_tokens)
            return [self._finished(text, cleans_up) for text in texts]
        text = self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens)
        return self._finished(text, cleans_up)

    def batch_decode(
        self,
        sequences: Any,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool | None = None,
    ) -> list[str]:
        """The text of each row of ids."""
        texts = self.decode(sequences, skip_special_tokens, clean_up_tokenization_spaces)
        if len(sequences) == 0:
            return []
        return [texts] if isinstance(texts, str) else texts

    def add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> int:
        """Returns how many of the tokens are new, or have new flags."""
        if not isinstance(new_tokens, list | tuple):
            new_tokens = [new_tokens] if new_tokens else []
        added = {token.content: token for token in self._rules.added}
        next_id = len(self)
        changes = 0
        for given in new_tokens:
            if not (content := _content(given)):
                continue
            id = added[content].id if content in added else self._model.ids.get(content, next_id)
            token = _added_token(id, given, special_tokens)
            next_id = max(next_id, id + 1)
            changes += added.get(content) != token
            added[content] = token
        if changes:
            self._change(added=tuple(sorted(added.values(), key=lambda token: token.id)))
        return changes

    def add_special_tokens(
        self, special_tokens_dict: Mapping[str, Any], replace_extra_special_tokens: bool = True
    ) -> int:
        """Name tokens, as in `{"pad_token": "<pad>"}`, and add those that are new."""
        keys = [*(f"{name}_token" for name in self._named), *TOKEN_LISTS]
        tokens: list[Any] = []
        for key, value in special_tokens_dict.items():
            if key not in keys:
                raise InputError(f"{key!r} names no special token; use one of {', '.join(keys)}")
            if (key in TOKEN_LISTS) != isinstance(value, list | tuple):
                raise InputError(f"{key} must be {'a list' if key in TOKEN_LISTS else 'one token'}")
            tokens += value if key in TOKEN_LISTS else [value]
        changes = self.add_tokens(tokens, special_tokens=True)
        for key, value in special_tokens_dict.items():
            if key not in TOKEN_LISTS:
                setattr(self, key, value)
            elif value:
                kept = [] if replace_extra_special_tokens else self.extra_special_tokens
                self.extra_special_tokens = list(dict.fromkeys([*kept, *map(_content, value)]))
        return changes

    def save_pretrained(self, save_directory: str | os.PathLike[str]) -> tuple[str, ...]:
        """Write a folder that both Lexel and transformers load, and return its files."""
        if missing := [token for token in self.all_special_tokens if self._id_of(token) is None]:
            raise InputError(f"{missing[0]!r} is not a token; add it with add_special_tokens")
        current = runtime_of(self.tokenizer).definition
        config = {k: v for k, v in current.settings.config.items() if k not in TOKEN_LISTS}
        config |= {name: getattr(self, name) for name in SAVED_OPTIONS}
        config |= {f"{n}_token": t for n, t in self._named.items() if t and n not in NAMES}
        templates = self.chat_template or {}
        settings = replace(
            current.settings,
            named_ids={n: self.convert_tokens_to_ids(t) for n, t in self._named.items() if t},
            max_length=None if self.model_max_length >= NO_MAX_LENGTH else self.model_max_length,
            chat_templates={"default": templates} if isinstance(templates, str) else templates,
            config=config,
        )
        folder = Path(save_directory).expanduser()
        before = _stamps(folder)
        from_definition(replace(current, settings=settings)).save_pretrained(folder)
        return tuple(str(path) for path, _ in sorted(_stamps(folder) - before))

    @property
    def add_bos_token(self) -> bool:
        """Whether BOS is put before each text."""
        return self._rules.post_processor.prefix == (self.bos_token_id,)

    @add_bos_token.setter
    def add_bos_token(self, value: bool) -> None:
        self._add_around_texts(bos=value, eos=self.add_eos_token)

    @property
    def add_eos_token(self) -> bool:
        """Whether EOS is put after each text."""
        return self._rules.post_processor.suffix == (self.eos_token_id,)

    @add_eos_token.setter
    def add_eos_token(self, value: bool) -> None:
        self._add_around_texts(bos=self.add_bos_token, eos=value)

    def _add_around_texts(self, *, bos: bool, eos: bool) -> None:
        prefix = (self.bos_token_id,) if bos else ()
        suffix = (self.eos_token_id,) if eos else ()
        if None in prefix + suffix:
            raise InputError(f"there is no {'BOS' if None in prefix else 'EOS'} token to add")
        current = self._rules.post_processor
        if (prefix, suffix) != (current.prefix, current.suffix):
            self._change(post_processor=PostProcessor.around(prefix, suffix))

    @property
    def _model(self) -> Model:
        return runtime_of(self._compiled).definition.model

    @cached_property
    def _cached_added_ids(self) -> dict[str, int]:
        return {token.content: token.id for token in self._rules.added}

    @cached_property
    def _cached_added(self) -> dict[int, definition.AddedToken]:
        return {token.id: token for token in self._rules.added}

    def _cleans_up(self, choice: bool | None) -> bool:
        is_wanted = self.clean_up_tokenization_spaces if choice is None else choice
        # The first test spares reading the whole vocabulary.
        is_bpe = is_wanted and (self._rules.byte_level or isinstance(self._model, Bpe))
        if is_bpe and choice:
            warn_once(_NO_CLEAN_UP)
        return is_wanted and not is_bpe

    def _finished(self, text: str, cleans_up: bool) -> str:
        # CLIP's class turns the ends of words into spaces, which its file's decoder does not.
        if _WORD_END in text and isinstance(self._model, Bpe) and self._model.suffix == _WORD_END:
            return text.replace(_WORD_END, " ").strip()
        return _cleaned_up(text) if cleans_up else text

    def _id_of(self, token: str) -> int | None:
        id = self._cached_added_ids.get(token)
        return self._model.ids.get(token) if id is None else id

    def _convert_id_to_token(self, index: int) -> str | None:
        """transformers' own code calls this by its private name."""
        if added := self._cached_added.get(int(index)):
            return added.content
        return self._model.tokens[index] if 0 <= index < len(self._model.tokens) else None

    def _change(self, **fields: Any) -> None:
        """Change the rules. They are compiled at their next use, and every cache is dropped."""
        self._rules = replace(self._rules, **fields)
        self._is_stale = True
        for name in [name for name in self.__dict__ if name.startswith("_cached")]:
            del self.__dict__[name]

    def _compile(self, rules: Rules) -> Tokenizer:
        return from_definition(replace(runtime_of(self._compiled).definition, rules=rules))


def as_lists(value: Any) -> Any:
    """Arrays, tensors and their scalars as Python's lists and numbers, at any depth."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float | str):
        return list(map(as_lists, value))
    return list(value) if isinstance(value, tuple) else value


@cache
def warn_once(message: str) -> None:
    logging.getLogger("lexel").warning(message)


def _cleaned_up(text: str) -> str:
    for spaced in _NEEDLESSLY_SPACED:
        text = text.replace(spaced, spaced.strip())
    return text


def _content(token: Any) -> str:
    content = getattr(token, "content", token)
    if not isinstance(content, str):
        raise TypeError(f"a token is a str or an AddedToken, not {type(token).__name__}")
    return content


def _saved_text(token: Any) -> str:
    return str(token.get("content") if isinstance(token, dict) else token)


def _added_token(id: int, given: Any, special: bool) -> definition.AddedToken:
    token = AddedToken(given) if isinstance(given, str) else given
    if special and not isinstance(token, AddedToken):
        token.special = True  # as transformers does; its `normalized` follows unless it was set
    special = special or token.special
    normalized = not special if token.normalized is None else token.normalized
    flags = token.lstrip, token.rstrip, token.single_word
    return definition.AddedToken(id, token.content, special, *flags, normalized)


def _stamps(folder: Path) -> set[tuple[Path, int]]:
    """Each file with its inode, which changes when saving moves a new file into its place."""
    files = [*folder.glob("*"), *folder.glob("*/*.jinja")]
    return {(path, path.stat().st_ino) for path in files if path.is_file()}
