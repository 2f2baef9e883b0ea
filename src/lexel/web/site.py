"""What one server offers: its tokenizers, its model and its voice."""

import threading
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec

from django.conf import settings

import lexel
from lexel.assistant import Listener, Model, Speaker
from lexel.assistant.request_queue import RequestQueue, queue_of
from lexel.chat import Chat
from lexel.web.model_thread import ModelThread
from lexel.web.refusals import Refusal

# A request can name these tokenizers or those on the command line, but never a path of its own.
_ALWAYS_OFFERED = ("lexel-52k", "HuggingFaceTB/SmolLM3-3B")

_chat = cache(Chat)
_load_offered = cache(lexel.load)
_loading = {name: threading.Lock() for name in _ALWAYS_OFFERED}  # so each is downloaded once


@dataclass(frozen=True)
class Voice:
    """The speech models. Each is loaded at its first use, on `model_thread`."""

    whisper: str
    piper: str
    threads: int | None
    model_thread: ModelThread = field(default_factory=lambda: ModelThread(RequestQueue()))

    @cached_property
    def installed(self) -> bool:
        return all(map(find_spec, ("faster_whisper", "piper")))

    @cached_property
    def listener(self) -> Listener:
        return Listener(self.whisper, threads=self.threads)

    @cached_property
    def speaker(self) -> Speaker:
        return Speaker(self.piper, threads=self.threads)


@dataclass(frozen=True)
class Site:
    tokenizers: dict[str, lexel.Tokenizer]  # by name; the first is the model's, and the API's
    model: Model | None
    voice: Voice
    api_key: str | None

    @cached_property
    def model_thread(self) -> ModelThread:
        return ModelThread(queue_of(self.model) if self.model else RequestQueue())

    @property
    def tokenizer(self) -> lexel.Tokenizer:
        return next(iter(self.tokenizers.values()))

    @property
    def tokenizer_names(self) -> list[str]:
        return list(dict.fromkeys([*self.tokenizers, *_ALWAYS_OFFERED]))

    def tokenizer_named(self, name: str) -> lexel.Tokenizer:
        if name in self.tokenizers:
            return self.tokenizers[name]
        if self.model and name == self.model.name:
            return self.tokenizer
        if name in _ALWAYS_OFFERED:
            with _loading[name]:
                return _load_offered(name)
        message = f"{name[:200]!r} is not served here; there is {', '.join(self.tokenizer_names)}"
        raise Refusal(404, message, code="model_not_found", param="model")

    def chat_of(self, tokenizer: lexel.Tokenizer) -> Chat:
        # The model's file may have supplied a template that its tokenizer lacks.
        return self.model.chat if self.model and tokenizer is self.tokenizer else _chat(tokenizer)

    def require_model(self) -> Model:
        if self.model is None:
            message = "no model is loaded; start the server with --model"
            raise Refusal(404, message, code="model_not_found", param="model")
        return self.model


def current_site() -> Site:
    site: Site = settings.LEXEL_SITE
    return site
