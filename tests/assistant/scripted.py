"""A model that says what it is told to, for testing all that surrounds the network."""

from collections import deque

import numpy as np

from lexel.assistant import Model
from lexel.chat import Chat


class ScriptedBackend:
    step = 1 << 30  # one `read` for each sampled id

    def __init__(self, tokenizer, script, context):
        self.context, self.vocab_size = context, tokenizer.vocab_size
        self.sampling = {"temperature": 0}
        self.script = deque(tokenizer.encode(script, add_special_tokens=False))
        self.held, self.ids_read = [], 0
        self.on_read = lambda: None
        self._tokenizer = tokenizer

    @property
    def text(self):
        return self._tokenizer.decode(self.held)

    def rewind(self, length):
        del self.held[length:]
        return length

    def read(self, ids):
        self.on_read()
        self.held += ids
        self.ids_read += len(ids)
        assert len(self.held) < self.context
        logits = np.zeros(self.vocab_size, np.float32)
        logits[self.script.popleft() if self.script else self._tokenizer.eos_id] = 100
        return logits


def scripted(tokenizer, *replies, context=4096, template=None):
    """A model that gives these replies in turn, and its back end."""
    backend = ScriptedBackend(
        tokenizer, tokenizer.decode([tokenizer.eos_id]).join(replies), context
    )
    return Model("scripted", backend, tokenizer, Chat(tokenizer, template)), backend


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}
