"""Opening a model: its files, its back end, and a tokenizer that matches it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import lexel
from lexel._support.extras import require
from lexel._support.validation import validated
from lexel.assistant.backends.backend import Backend, default_threads
from lexel.assistant.chat_model import Model
from lexel.assistant.model_files import (
    DEFAULT_MODEL,
    GGUF_SUPPRESSED,
    find_folder,
    find_gguf,
    folder_suppressed_ids,
    is_gguf,
    model_name,
)
from lexel.assistant.options import check_number
from lexel.chat import Chat
from lexel.errors import InputError, LexelError
from lexel.tokenizer import as_tokenizer, runtime_of

# The name, the tokenizer, the model's own chat template, the ids that it suppresses, and a
# function that loads the weights.
_Opened = tuple[str, "lexel.Tokenizer", str | None, Sequence[int], Callable[[], Backend]]

MAX_PADDING = 1024  # embeddings are often rounded up to a multiple of 128 or 1,024 rows


def open_model(
    source: str | Path = DEFAULT_MODEL,
    *,
    tokenizer: "lexel.Tokenizer | str | Path | None" = None,
    context: int | None = None,
    threads: int | None = None,
) -> Model:
    """Open a GGUF file, a safetensors folder or a hub id, with its own tokenizer by default.

    `context` is the window in tokens; by default the model's own, up to 8,192.
    """
    for name, value, most in (("context", context, 1 << 24), ("threads", threads, 1024)):
        if value is not None:
            check_number(name, value, int, 1, most)
    if tokenizer is not None:
        tokenizer = as_tokenizer(tokenizer)
    prepare = _gguf if is_gguf(source) else _safetensors
    name, tokenizer, template, suppressed, load = prepare(source, tokenizer, context, threads)
    if runtime_of(tokenizer).settings.chat_templates:
        template = None
    elif template is None:
        raise InputError(f"{source} has no chat template; use a model that is tuned for chat")
    chat = Chat(tokenizer, template)
    backend = load()  # last, since it is slow
    check_rows(tokenizer, backend.vocab_size, source)
    return Model(name, backend, tokenizer, chat, suppressed)


def _gguf(
    source: str | Path, given: "lexel.Tokenizer | None", context: int | None, threads: int | None
) -> _Opened:
    require("llama", "llama_cpp")
    from lexel.assistant.backends.llama_cpp import LlamaBackend
    from lexel.formats.gguf.keys import chat_templates, listed_tokens
    from lexel.formats.gguf.metadata import read_metadata

    path = find_gguf(source)
    metadata = read_metadata(path)
    if given:
        # Compare the tokens' spellings instead of loading the file's own tokenizer. That way, a
        # file whose pre-tokenizer Lexel does not know can still be run.
        theirs = listed_tokens(metadata)
        check_rows(given, len(theirs), source)
        _check_tokens(runtime_of(given).definition.spellings, theirs, source)
    load = partial(LlamaBackend, path, metadata, context, threads or default_threads())
    template = chat_templates(metadata).get("default")
    suppressed = validated(metadata.get(GGUF_SUPPRESSED, []), list[int], path)
    return path.stem, given or lexel.load(path), template, suppressed, load


def _safetensors(
    source: str | Path, given: "lexel.Tokenizer | None", context: int | None, threads: int | None
) -> _Opened:
    require("torch", "torch", "transformers")
    folder = find_folder(source, weights=False)
    try:
        own = lexel.load(folder)
    except LexelError:
        if given is None:
            raise
        own = given  # then only the sizes can be compared
    if given:
        _check_tokens(given.vocabulary(), own.vocabulary(), source)

    def load() -> Backend:
        from lexel.assistant.backends.pytorch import TorchBackend

        return TorchBackend(find_folder(source), context, threads)

    template = runtime_of(own).settings.chat_templates.get("default")
    return model_name(source), given or own, template, folder_suppressed_ids(folder), load


def check_rows(tokenizer: "lexel.Tokenizer", rows: int, model: object) -> None:
    if not 0 <= rows - tokenizer.vocab_size <= MAX_PADDING:
        raise InputError(
            f"{model} does not match the tokenizer: the model has {rows:,} ids "
            f"and the tokenizer {tokenizer.vocab_size:,}"
        )


def _check_tokens(
    ours: Sequence[str | bytes | None], theirs: Sequence[str | bytes | None], model: object
) -> None:
    """Each id that the tokenizer uses must be the same token in the model's own vocabulary."""
    for id, token in enumerate(ours):
        if token and token != (other := theirs[id] if id < len(theirs) else None):
            raise InputError(
                f"{model} does not match the tokenizer: id {id} is {other!r} for the model "
                f"and {token!r} for the tokenizer"
            )
