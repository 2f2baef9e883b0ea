"""transformers' own tokenizer classes, with Lexel as their back end."""

import copyreg
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from lexel._support.extras import require
from lexel.compat.backend import Backend, warn_of_fallback
from lexel.compat.backend_encodings import LateEncodings
from lexel.compat.input_rows import Padding, Side, Truncation
from lexel.compat.result_columns import from_texts
from lexel.errors import InputError

__all__ = ["from_pretrained", "patch"]

# The options of `_encode_plus` that the short way follows. Any other must be off.
_FOLLOWED = {
    *("add_special_tokens", "split_special_tokens", "verbose", "return_tensors"),
    *("padding_strategy", "pad_to_multiple_of", "padding_side", "truncation_strategy"),
    *("max_length", "return_token_type_ids", "return_attention_mask", "return_special_tokens_mask"),
}


def from_pretrained(
    pretrained_model_name_or_path: str | os.PathLike[str], *inputs: Any, **options: Any
) -> Any:
    """What `AutoTokenizer.from_pretrained` gives, running on Lexel.

    A tokenizer that Lexel cannot run keeps its own back end, with a warning.
    """
    require("transformers", "transformers")
    from transformers import AutoTokenizer

    return swap_backend(
        AutoTokenizer.from_pretrained(pretrained_model_name_or_path, *inputs, **options)
    )


def patch() -> None:
    """Run every tokenizer that transformers makes from now on, in this process, on Lexel."""
    require("transformers", "transformers")
    from transformers import TokenizersBackend

    original = TokenizersBackend.__init__

    @wraps(original)
    def __init__(self: Any, *arguments: Any, **options: Any) -> None:
        original(self, *arguments, **options)
        swap_backend(self)

    if not hasattr(original, "swaps_backend"):
        vars(__init__)["swaps_backend"] = True
        TokenizersBackend.__init__ = __init__


def swap_backend(tokenizer: Any) -> Any:
    """Put Lexel inside a transformers tokenizer, and return that."""
    import tokenizers

    original = vars(tokenizer).get("_tokenizer")
    if isinstance(original, tokenizers.Tokenizer):
        # The mark saves a second try, and so a second warning, after `patch`.
        if not vars(original).get("is_left_by_lexel"):
            backend = _backend_for(original)
            if backend.compiled():
                vars(tokenizer)["_tokenizer"] = backend
            else:
                vars(original)["is_left_by_lexel"] = True
    elif not isinstance(original, Backend):
        warn_of_fallback(f"{type(tokenizer).__name__} is not built on `tokenizers`")
    return tokenizer


def _backend_for(original: Any) -> Backend:
    """Pickles name this function, so that a new process gets the hooks too."""
    _install_hooks()
    return Backend(original)


copyreg.pickle(Backend, lambda backend: (_backend_for, (backend.original,)))


@cache
def _install_hooks() -> None:
    """Neither changes anything for a tokenizer with another back end."""
    from tokenizers.decoders import DecodeStream
    from transformers import TokenizersBackend

    rust_step = DecodeStream.step
    encode_plus: Callable[..., Any] = TokenizersBackend._encode_plus  # noqa: SLF001

    def step(self: Any, tokenizer: Any, id: Any) -> Any:
        """Rust takes only its own class, which cannot be subclassed."""
        return rust_step(self, tokenizer.original if type(tokenizer) is Backend else tokenizer, id)

    @wraps(encode_plus)
    def _encode_plus(
        self: Any, text: Any, text_pair: Any = None, *more: Any, **options: Any
    ) -> Any:
        is_plain = not more and not any(options[name] for name in options.keys() - _FOLLOWED)
        if is_plain and type(self._tokenizer) is Backend:
            with suppress(InputError):  # what is wrong is for transformers to say, in its words
                if found := _in_columns(self, text, text_pair, **options):
                    return found
        return encode_plus(self, text, text_pair, *more, **options)

    DecodeStream.step = step  # type: ignore[method-assign]
    TokenizersBackend._encode_plus = _encode_plus  # noqa: SLF001


def _in_columns(
    tokenizer: Any,
    text: Any,
    pair: Any,
    *,
    padding_strategy: Any = None,
    truncation_strategy: Any = None,
    max_length: int | None = None,
    pad_to_multiple_of: int | None = None,
    padding_side: Side | None = None,
    split_special_tokens: bool | None = None,
    return_tensors: Any = None,
    **options: Any,
) -> Any:
    """The result for plain texts, or None. Gathering it row by row costs more than encoding."""
    from transformers import BatchEncoding

    is_batch, backend = not isinstance(text, str), tokenizer.backend_tokenizer
    if not (padding_strategy and truncation_strategy and (compiled := backend.compiled())):
        return None
    if not is_batch:
        items = [(text, pair) if pair else text]
    elif not isinstance(text, list | tuple):
        return None
    elif pair is None:
        items = [tuple(item) if type(item) is list else item for item in text]
    elif isinstance(pair, list | tuple) and len(pair) == len(text):
        items = list(zip(text, pair, strict=True))
    else:
        return None

    # The back end keeps the last call's options, but another thread may be changing them.
    if split_special_tokens is None:
        split_special_tokens = tokenizer.split_special_tokens
    tokenizer.set_truncation_and_padding(
        padding_strategy, truncation_strategy, max_length, 0, pad_to_multiple_of, padding_side
    )
    if backend.encode_special_tokens != split_special_tokens:
        backend.encode_special_tokens = split_special_tokens
    cut = fill = None
    if truncation_strategy != "do_not_truncate":
        cut = Truncation(truncation_strategy.value, max_length or 0, 0, tokenizer.truncation_side)
    if padding_strategy != "do_not_pad":
        length = max_length if padding_strategy == "max_length" else None
        side = padding_side or tokenizer.padding_side
        fill = Padding(
            tokenizer.pad_token_id, length, pad_to_multiple_of, side, tokenizer.pad_token_type_id
        )
    columns = ["input_ids"]
    for name in ("token_type_ids", "attention_mask", "special_tokens_mask"):
        wanted = options.get(f"return_{name}")
        if wanted or (wanted is None and name in tokenizer.model_input_names):
            columns.append(name)
    request = compiled.request(
        options.get("add_special_tokens", True), cut, fill, split_special_tokens
    )._replace(columns=columns, tensors=return_tensors if return_tensors in ("pt", "np") else None)
    if not (found := from_texts(request, items)):
        return None

    longest = max(found["input_ids"], key=len)
    verbose = options.get("verbose", True)
    tokenizer._eventual_warn_about_too_long_sequence(longest, max_length, verbose)  # noqa: SLF001
    if not is_batch and return_tensors is None:
        found = {name: rows[0] for name, rows in found.items()}
    encodings = LateEncodings(compiled, request, items)
    text_count = 1 if isinstance(items[0], str) else 2
    return BatchEncoding(found, encodings, return_tensors, n_sequences=text_count)
