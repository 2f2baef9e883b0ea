"""The part of `AutoTokenizer` that encodes and pads, with transformers' arguments and results."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from lexel._support.arguments import whole_number
from lexel.compat import result_columns
from lexel.compat.batch_encoding import BatchEncoding, Origin
from lexel.compat.editable_vocabulary import NO_MAX_LENGTH, EditableVocabulary, as_lists, warn_once
from lexel.compat.input_rows import (
    Padding,
    Request,
    Side,
    Truncation,
    rows_of,
    without_specials,
    wrong_text,
)
from lexel.errors import InputError

_PADDINGS = {False: None, "do_not_pad": None, True: "longest"}
_PADDINGS |= {name: name for name in ("longest", "max_length")}
_TRUNCATIONS = {None: None, False: None, "do_not_truncate": None, True: "longest_first"}
_TRUNCATIONS |= {name: name for name in ("longest_first", "only_first", "only_second")}


class EncodingMethods(EditableVocabulary):
    def __call__(
        self,
        text: Any = None,
        text_pair: Any = None,
        text_target: Any = None,
        text_pair_target: Any = None,
        add_special_tokens: bool = True,
        padding: bool | str = False,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        stride: int = 0,
        is_split_into_words: bool = False,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_tensors: str | None = None,
        return_token_type_ids: bool | None = None,
        return_attention_mask: bool | None = None,
        return_overflowing_tokens: bool = False,
        return_special_tokens_mask: bool = False,
        return_offsets_mapping: bool = False,
        return_length: bool = False,
        verbose: bool = True,
        *,
        split_special_tokens: bool | None = None,
    ) -> BatchEncoding:
        if text is None and text_target is None:
            raise InputError("give text or text_target")
        if max_length is not None and padding is False and truncation is None:
            truncation = True
        cut = self._truncation(truncation, max_length, stride)
        if verbose and padding is True and max_length is not None and not cut:
            warn_once('max_length does nothing with padding=True; use padding="max_length"')
        fill = self._padding(padding, max_length, pad_to_multiple_of, padding_side)
        if cut and fill and cut.length % (pad_to_multiple_of or 1):
            raise InputError(f"max_length={cut.length} is not a multiple of {pad_to_multiple_of}")
        if split_special_tokens is None:
            split_special_tokens = self.split_special_tokens
        wanted = {
            "input_ids": True,
            "token_type_ids": self._wants("token_type_ids", return_token_type_ids),
            "attention_mask": self._wants("attention_mask", return_attention_mask),
            "special_tokens_mask": return_special_tokens_mask,
            "offset_mapping": return_offsets_mapping,
            "length": return_length,
            "overflow_to_sample_mapping": return_overflowing_tokens,
        }
        request = Request(
            without_specials(self.tokenizer) if split_special_tokens else self.tokenizer,
            self._rules.post_processor,
            add_special_tokens,
            cut,
            fill,
            is_split_into_words,
            return_overflowing_tokens,
            [name for name in wanted if wanted[name]],
            return_tensors,
        )
        warn = verbose and max_length is None
        if text is None:
            return self._encode(request, text_target, text_pair_target, warn)
        found = self._encode(request, text, text_pair, warn)
        if text_target is not None:
            found["labels"] = self._encode(request, text_target, text_pair_target, warn).input_ids
        return found

    def encode(
        self,
        text: Any,
        text_pair: Any = None,
        add_special_tokens: bool = True,
        padding: bool | str = False,
        truncation: bool | str | None = None,
        max_length: int | None = None,
        stride: int = 0,
        padding_side: str | None = None,
        return_tensors: str | None = None,
        **options: Any,
    ) -> Any:
        """The ids of a text or of a pair of texts."""
        is_fitted = padding or truncation or padding_side or max_length is not None
        has_options = text_pair or return_tensors or options or self.split_special_tokens
        if type(text) is str and not (is_fitted or has_options):
            ids = self.tokenizer.encode(text, add_special_tokens=add_special_tokens)
            if len(ids) > self.model_max_length:
                self._warn_of_length()
            return ids
        options |= {"padding_side": padding_side, "return_tensors": return_tensors}
        lengths = (padding, truncation, max_length, stride)
        return self(text, text_pair, None, None, add_special_tokens, *lengths, **options).input_ids

    def tokenize(
        self, text: Any, pair: Any = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        """The tokens of a text, as `tokenizer.json` spells them."""
        return self(text, pair, add_special_tokens=add_special_tokens, **options).tokens()

    def pad(
        self,
        encoded_inputs: Any,
        padding: bool | str = True,
        max_length: int | None = None,
        pad_to_multiple_of: int | None = None,
        padding_side: str | None = None,
        return_attention_mask: bool | None = None,
        return_tensors: str | None = None,
        verbose: bool = True,
    ) -> BatchEncoding:
        """Pad one encoding, a batch, or a list of encodings, as a data collator does."""
        given = encoded_inputs
        if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
            given = {name: [example[name] for example in given] for name in given[0]}
        if (main := self.model_input_names[0]) not in given:
            raise InputError(f"pad() needs {main!r}, and got only {list(given)}")
        if len(given[main]) and hasattr(given[main][0], "tolist"):
            return_tensors = return_tensors or ("pt" if hasattr(given[main][0], "to") else "np")
        found = {name: as_lists(column) for name, column in given.items()}
        if not found[main]:
            return BatchEncoding(found | ({"attention_mask": []} if return_attention_mask else {}))
        if is_single := not isinstance(found[main][0], list):
            found = {name: [column] for name, column in found.items()}
        if any(len(column) != len(found[main]) for column in found.values()):
            raise InputError("the columns given to pad() differ in their number of rows")
        wants_mask = self._wants("attention_mask", return_attention_mask)
        if wants_mask and "attention_mask" not in found:
            found["attention_mask"] = [[1] * len(ids) for ids in found[main]]
        if fill := self._padding(padding, max_length, pad_to_multiple_of, padding_side):
            # A mask that is not wanted, or that has a row for each token, is left as it is.
            masks = found.get("attention_mask")
            is_square = masks and masks[0] and isinstance(masks[0][0], list)
            kept = {"attention_mask": masks} if masks and (is_square or not wants_mask) else {}
            found = result_columns.padded(found, fill, main) | kept
        if is_single:
            found = {name: column[0] for name, column in found.items()}
        return BatchEncoding(found).convert_to_tensors(return_tensors)

    def num_special_tokens_to_add(self, pair: bool = False) -> int:
        """How many tokens are put around one text, or around a pair."""
        around = self._rules.post_processor
        return len(around.pair) - 2 if pair else len(around.prefix + around.suffix)

    @property
    def max_len_single_sentence(self) -> int:
        """The most tokens that one text may have, leaving room for those around it."""
        return self.model_max_length - self.num_special_tokens_to_add()

    @property
    def max_len_sentences_pair(self) -> int:
        """The most tokens that a pair of texts may have, leaving room for those around them."""
        return self.model_max_length - self.num_special_tokens_to_add(pair=True)

    def get_special_tokens_mask(
        self, token_ids_0: Any, token_ids_1: None = None, already_has_special_tokens: bool = False
    ) -> list[int]:
        """1 for each special id and 0 for the others. It needs `already_has_special_tokens`."""
        if token_ids_1 is not None or not already_has_special_tokens:
            raise InputError("give one sequence, with already_has_special_tokens=True")
        special = set(self.all_special_ids)
        return [int(id in special) for id in as_lists(token_ids_0)]

    def _encode(self, request: Request, text: Any, pair: Any, warn: bool) -> BatchEncoding:
        is_batch = not isinstance(text, str)
        if is_batch and not isinstance(text, list | tuple):
            raise wrong_text(text)
        if request.split_into_words:
            is_batch = is_batch and bool(text) and not isinstance(text[0], str)
        items = list(text) if is_batch else [text]
        if is_batch and pair is not None:
            if not isinstance(pair, list | tuple) or len(pair) != len(text):
                raise InputError(f"text_pair must be a list of {len(text)} texts, as text is")
            items = list(zip(text, pair, strict=True))
        elif pair:
            items = [(text, pair)]
        if found := result_columns.from_texts(request, items):
            origin = Origin(partial(rows_of, request, items), self.tokenizer)
        else:
            rows = rows_of(request, items)
            found = result_columns.from_rows(rows, request.columns)
            origin = Origin(rows.copy, self.tokenizer)
        if warn and max(map(len, found["input_ids"]), default=0) > self.model_max_length:
            self._warn_of_length()
        if not is_batch and request.tensors is None and not request.overflow:
            found = {name: rows if name == "length" else rows[0] for name, rows in found.items()}
        return BatchEncoding(found, origin).convert_to_tensors(request.tensors)

    def _truncation(self, choice: Any, max_length: int | None, stride: int) -> Truncation | None:
        if not (strategy := _chosen("truncation", choice, _TRUNCATIONS)):
            return None
        length = self._length(max_length)
        side = _side("truncation_side", self.truncation_side)
        if length is None:
            return None
        return Truncation(strategy, length, whole_number("stride", stride), side)

    def _padding(
        self, choice: Any, max_length: int | None, multiple: int | None, side: str | None
    ) -> Padding | None:
        strategy = _chosen("padding", choice, _PADDINGS)
        length = self._length(max_length) if strategy == "max_length" else None
        if strategy != "longest" and length is None:
            return None
        if (id := self.pad_token_id) is None:
            raise InputError(
                "there is no padding token; set tokenizer.pad_token = tokenizer.eos_token, "
                "or call add_special_tokens({'pad_token': '[PAD]'})"
            )
        multiple = whole_number("pad_to_multiple_of", multiple or 0)
        return Padding(id, length, multiple, _side("padding_side", side or self.padding_side))

    def _length(self, max_length: int | None) -> int | None:
        if max_length is not None:
            return whole_number("max_length", max_length)
        return None if self.model_max_length >= NO_MAX_LENGTH else self.model_max_length

    def _wants(self, column: str, choice: bool | None) -> bool:
        return column in self.model_input_names if choice is None else choice

    def _warn_of_length(self) -> None:
        warn_once(f"a text has more tokens than the {self.model_max_length} that the model takes")


def _chosen(name: str, choice: Any, choices: Mapping[Any, str | None]) -> str | None:
    choice = getattr(choice, "value", choice)  # transformers has enums for these
    if choice not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {choice!r}")
    return choices[choice]


def _side(name: str, side: str) -> Side:
    if side not in ("left", "right"):
        raise InputError(f'{name} must be "left" or "right", not {side!r}')
    return "left" if side == "left" else "right"
