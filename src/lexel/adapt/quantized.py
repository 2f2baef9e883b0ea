"""Evaluating a quantized GGUF file, on the same back end that `lexel chat` runs it with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lexel.assistant.backends.backend import default_threads
from lexel.assistant.backends.llama_cpp import MIN_BATCH, LlamaBackend
from lexel.formats.gguf.metadata import read_metadata


class LlamaSubject(LlamaBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path, read_metadata(path), None, default_threads())

    def surprise(self, ids: list[int]) -> list[float]:
        """The negative log probability of each id after the first."""
        self.rewind(0)
        losses = []
        for start in range(0, len(ids) - 1, MIN_BATCH):
            part = ids[start : start + MIN_BATCH + 1]
            logits = self.read_each(part[:-1])
            logits -= logits.max(axis=1, keepdims=True)
            chosen = logits[np.arange(len(logits)), part[1:]]
            losses += (np.log(np.exp(logits).sum(axis=1)) - chosen).tolist()
        return losses

    def replies(
        self, prompts: Sequence[list[int]], max_tokens: int, stop_ids: Sequence[int]
    ) -> list[list[int]]:
        """The greedy reply to each prompt."""
        replies = []
        for prompt in prompts:
            self.rewind(0)
            for start in range(0, len(prompt), MIN_BATCH):
                logits = self.read(prompt[start : start + MIN_BATCH])
            reply = [int(logits.argmax())]
            while len(reply) < max_tokens and reply[-1] not in stop_ids:
                reply.append(int(self.read(reply[-1:]).argmax()))
            replies.append(reply)
        return replies
