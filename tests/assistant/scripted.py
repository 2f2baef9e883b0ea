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


class WishfulBackend(ScriptedBackend):
    """Writes as much of its wish as it is let, and otherwise anything at all."""

    def __init__(self, tokenizer, wish, seed):
        super().__init__(tokenizer, "", 4096)
        self._wish, self._random = wish.encode(), np.random.default_rng(seed)
        self._tokens = tokenizer.vocabulary()
        self._ids = {token: id for id, token in enumerate(self._tokens)}
        self._closers = [id for id, token in enumerate(self._tokens) if token in (b'"', b"}", b"]")]

    def read(self, ids):
        self.held += ids
        logits = self._random.random(self.vocab_size, np.float32)
        logits[[*self._closers, *self._tokenizer.stop_ids]] += 0.3
        written = b"".join(self._tokens[id] for id in self.held[-200:])
        done = next(n for n in range(len(self._wish), -1, -1) if written.endswith(self._wish[:n]))
        for end in range(done + 1, len(self._wish) + 1):
            if (id := self._ids.get(self._wish[done:end])) is not None:
                logits[id] = 10 + end
        rest = self._tokenizer.encode(self._wish[done:], add_special_tokens=False, max_tokens=1)
        logits[rest or list(self._tokenizer.stop_ids)] = 1000
        return logits


def wishful(tokenizer, wish="", seed=0, template=None):
    backend = WishfulBackend(tokenizer, wish, seed)
    return Model("wishful", backend, tokenizer, Chat(tokenizer, template)), backend
