"""The object that stands in for a `tokenizers.Tokenizer` inside transformers' classes.

Lexel encodes. The original stays inside, to hold the state that callers read, edit and save, and to
decode. Whenever that state changes, Lexel's copy is made anew from it.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from lexel.compat.backend_encodings import Compiled, Encoding, encodings_of
from lexel.compat.input_rows import Padding, Truncation
from lexel.definition import PostProcessor
from lexel.errors import InputError, LexelError, UnsupportedError
from lexel.formats.hf.json_node import parse_node
from lexel.formats.hf.post_processor import read_post_processor
from lexel.tokenizer import Tokenizer, load, runtime_of

_PARTS = ("model", "normalizer", "pre_tokenizer", "post_processor")
_EDITS = {"add_tokens", "add_special_tokens", "train", "train_from_iterator"}
_MODEL_OPTIONS = (
    *("dropout", "alpha", "unk_token", "fuse_unk", "byte_fallback", "ignore_merges"),
    *("continuing_subword_prefix", "end_of_word_suffix", "max_input_chars_per_word"),
)
_TRUNCATION_KEYS = ("strategy", "max_length", "stride", "direction")
_PADDING_KEYS = ("pad_id", "length", "pad_to_multiple_of", "direction", "pad_type_id")
_COLUMNS = ("ids", "type_ids", "special_tokens_mask", "sequence_ids", "offsets", "word_ids")


class Backend:
    __slots__ = ("_changed", "_compiled", "_has_warned", "_lent", "_variants", "original")

    def __init__(self, original: Any) -> None:
        self.original = original
        self._compiled: Compiled | None = None  # None if Lexel cannot run it
        self._changed = frozenset(_PARTS)  # the parts that differ from those compiled
        self._lent: dict[str, object] = {}  # the state of those that a caller can edit in place
        self._variants: dict[object, Compiled] = {}  # by the state of their post-processor
        self._has_warned = False

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.original, name)
        if name in _PARTS:
            self._lend(name)
        return self._editing(found) if name in _EDITS else found

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            return super().__setattr__(name, value)
        if name in _PARTS:
            self._lend(name)
        setattr(self.original, name, value)
        if name == "model":
            self._changed |= {name}
        return None

    def __deepcopy__(self, memo: object = None) -> "Backend":
        twin = Backend(deepcopy(self.original))
        twin._compiled, twin._changed = self.compiled(), frozenset()
        twin._has_warned = self._has_warned
        return twin

    __copy__ = __deepcopy__  # a copy of the original shares nothing either

    def __repr__(self) -> str:
        return f"<Lexel's back end for {self.original!r}>"

    def encode(
        self,
        sequence: Any,
        pair: Any = None,
        is_pretokenized: bool = False,
        add_special_tokens: bool = True,
    ) -> Any:
        if pair is None and not is_pretokenized and not isinstance(sequence, str):
            return self.original.encode(sequence, pair, is_pretokenized, add_special_tokens)
        item = sequence if pair is None else (sequence, pair)
        return self.encode_batch([item], is_pretokenized, add_special_tokens)[0]

    def encode_batch(
        self, input: Sequence[Any], is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Any]:
        original = self.original
        if (compiled := self.compiled()) and isinstance(input, list | tuple):
            cut, fill = original.truncation, original.padding
            request = compiled.request(
                add_special_tokens,
                cut and Truncation(*(cut[key] for key in _TRUNCATION_KEYS)),
                fill and Padding(*(fill[key] for key in _PADDING_KEYS)),
                original.encode_special_tokens,
            )
            with suppress(InputError):  # what is wrong is for the original to say, in its words
                request = request._replace(split_into_words=is_pretokenized)
                return encodings_of(compiled, request, input)
        found: list[Any] = original.encode_batch(input, is_pretokenized, add_special_tokens)
        return found

    def post_process(self, *arguments: Any, **options: Any) -> Any:
        def real(value: Any) -> Any:
            return value.real() if isinstance(value, Encoding) else value

        named = {name: real(value) for name, value in options.items()}
        return self.original.post_process(*map(real, arguments), **named)

    def compiled(self) -> Compiled | None:
        """What runs the tokenizer as it is now. None, after one warning, if Lexel cannot."""
        states = {name: self._state_of(name) for name in self._lent}
        changed = self._changed
        if states != self._lent:
            changed |= {name for name in states if states[name] != self._lent[name]}
        if changed:
            try:
                self._compiled = self._compile(changed)
            except LexelError as error:
                self._compiled = None
                if not self._has_warned:
                    self._has_warned = True
                    warn_of_fallback(str(error))
            self._changed, self._lent = frozenset(), states
        return self._compiled

    def _compile(self, changed: frozenset[str]) -> Compiled:
        state = self._state_of("post_processor")
        if changed != {"post_processor"} or not self._compiled:
            self._variants = {}
        elif state in self._variants:
            return self._variants[state]
        elif isinstance(state, bytes):
            new = read_post_processor(parse_node(state.decode(), Path("the post-processor")))
            old = self._compiled.post_processor
            if len({(one.trim_offsets, one.trim_keeps_prefix_space) for one in (new, old)}) == 1:
                return self._checked(self._compiled.tokenizer, new, state)
        if getattr(self.original.model, "alpha", None):
            raise UnsupportedError("it samples its pieces")
        tokenizer = load(self.original)
        return self._checked(tokenizer, runtime_of(tokenizer).rules.post_processor, state)

    def _checked(self, tokenizer: Tokenizer, around: PostProcessor, state: object) -> Compiled:
        """A definition does not hold all that a live tokenizer can do, so the two are compared."""
        compiled = Compiled(tokenizer, around, "RobertaProcessing" in str(state))
        added = [token.content for token in self.original.get_added_tokens_decoder().values()]
        items = [" ".join(["A b", *added[:50], *added[-50:]]), ("a b", "c")]
        for specials in (True, False):
            found = encodings_of(compiled, compiled.request(specials), items)
            with _without_call_options(self.original):
                expected = self.original.encode_batch(items, add_special_tokens=specials)
            for name in _COLUMNS:
                if [getattr(one, name) for one in found] != [getattr(e, name) for e in expected]:
                    raise UnsupportedError(f"its {name} would differ")
        self._variants[state] = compiled
        return compiled

    def _lend(self, name: str) -> None:
        if name not in self._lent:
            self._lent = self._lent | {name: self._state_of(name)}

    def _state_of(self, name: str) -> object:
        part = getattr(self.original, name)
        if name == "model":
            return [getattr(part, option, None) for option in _MODEL_OPTIONS]
        try:
            return None if part is None else part.__getstate__()
        except Exception:  # the library raises nothing narrower for a part in Python
            return NotImplemented

    def _editing(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def edit(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            self._changed |= {"model"}
            return result

        return edit


def warn_of_fallback(reason: str) -> None:
    warnings.warn(f"Lexel leaves this tokenizer to its own back end: {reason}", stacklevel=3)


@contextmanager
def _without_call_options(original: Any) -> Iterator[None]:
    cut, fill, splits = original.truncation, original.padding, original.encode_special_tokens
    original.no_truncation()
    original.no_padding()
    original.encode_special_tokens = False
    try:
        yield
    finally:
        original.encode_special_tokens = splits
        if cut:
            original.enable_truncation(**cut)
        if fill:
            original.enable_padding(**fill)
