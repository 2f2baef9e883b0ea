"""A model with its tokenizer: conversations in, replies out."""

import threading
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import lexel
from lexel.assistant.options import Options
from lexel.assistant.replies import Delta, Reply
from lexel.assistant.sources import DEFAULT_MODEL


class Model:
    """An open model. It keeps no history, and threads that share it take turns."""

    name: str  # short, such as "SmolLM3-3B-Q4_K_M"
    tokenizer: "lexel.Tokenizer"
    chat: "lexel.chat.Chat"
    context: int  # the window, in tokens
    can_think: bool  # whether its template has a think mode; if not, `thinking` changes nothing

    def stream(
        self,
        messages: Sequence[Mapping[str, Any]],
        options: Options | None = None,
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        fit: bool = False,
        cancel: threading.Event | None = None,
    ) -> Generator[Delta | Reply, None, None]:
        """The reply to OpenAI-style `messages`: any number of `Delta`, then one `Reply`.

        Bad input raises at once, before the first event is asked for. A prompt that is too long
        is a `ContextError`, unless `fit` lets the oldest turns be dropped. Setting `cancel` ends
        the stream with what there is so far; closing the generator just stops it.
        """
        raise NotImplementedError

    def reply(
        self,
        messages: Sequence[Mapping[str, Any]],
        options: Options | None = None,
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        fit: bool = False,
        cancel: threading.Event | None = None,
    ) -> Reply:
        """The last event of `stream`."""
        raise NotImplementedError

    def suggest(
        self,
        messages: Sequence[Mapping[str, Any]],
        options: Options | None = None,
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
        cancel: threading.Event | None = None,
    ) -> list[str]:
        """Up to three questions that the user might ask after the answer that ends `messages`.

        With that answer's `options` and `tools`, the KV cache is reused. It gives way at once to
        any stream that wants the model.
        """
        raise NotImplementedError


def open_model(
    source: str | Path = DEFAULT_MODEL,
    *,
    tokenizer: "lexel.Tokenizer | str | Path | None" = None,
    context: int | None = None,
    threads: int | None = None,
) -> Model:
    """Open a GGUF file, a safetensors folder or a hub id, with its own tokenizer by default."""
    raise NotImplementedError
