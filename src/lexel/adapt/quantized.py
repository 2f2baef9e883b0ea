"""A GGUF file as Gate 1's subject, on the back end that `lexel chat` runs it with."""

from collections.abc import Sequence
from pathlib import Path

import llama_cpp
import numpy as np

from lexel.assistant.backends.backend import default_threads
from lexel.assistant.backends.llama_cpp import LlamaBackend
from lexel.errors import LexelError
from lexel.formats.gguf.metadata import read_metadata

_BATCH = 64  # the least that the back end makes room for


class LlamaSubject(LlamaBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path, read_metadata(path), None, default_threads())

    def surprise(self, ids: list[int]) -> list[float]:
        self.rewind(0)
        losses = []
        for start in range(0, len(ids) - 1, _BATCH):
            part = ids[start : start + _BATCH + 1]
            logits = self._read_each(part[:-1])
            logits -= logits.max(axis=1, keepdims=True)
            chosen = logits[np.arange(len(logits)), part[1:]]
            losses += (np.log(np.exp(logits).sum(axis=1)) - chosen).tolist()
        return losses

    def replies(
        self, prompts: Sequence[list[int]], max_tokens: int, stop_ids: Sequence[int]
    ) -> list[list[int]]:
        replies = []
        for prompt in prompts:
            self.rewind(0)
            for start in range(0, len(prompt), _BATCH):
                logits = self.read(prompt[start : start + _BATCH])
            reply = [int(logits.argmax())]
            while len(reply) < max_tokens and reply[-1] not in stop_ids:
                reply.append(int(self.read(reply[-1:]).argmax()))
            replies.append(reply)
        return replies

    def _read_each(self, ids: list[int]) -> np.typing.NDArray[np.float32]:
        """As `read`, with the scores after every id and not only the last."""
        tokens = (llama_cpp.llama_token * len(ids))(*ids)
        batch = llama_cpp.llama_batch_get_one(tokens, len(ids))
        batch.logits = np.ctypeslib.as_ctypes(wanted := np.ones(len(ids), np.int8))
        if llama_cpp.llama_decode(self._state, batch):
            raise LexelError("llama.cpp could not run the quantized model")
        scores = llama_cpp.llama_get_logits(self._state)
        return np.array(np.ctypeslib.as_array(scores, (len(wanted), self.vocab_size)))
