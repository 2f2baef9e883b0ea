"""`lexel`, with a back end that repeats the last message, markers and all.

No model small enough for a test reasons, calls tools, writes hostile markup or fails on cue.
Everything above the back end is real: SmolLM3's tokenizer and template, the parser, the queue.
"""

import threading
import time

import numpy as np

import lexel.assistant
from lexel.assistant.generate import suggestions
from lexel.chat import Chat
from lexel.cli import main
from tests.material import SMOLLM3, hub_folder

CONTEXT = 8192
ENDLESS = "On and on"  # a message that ends so is answered for minutes
FAULT = "Please fail"
PROMPT_IDS = "List your ids"  # answered with the prompt's ids, to the end of this message
STUCK = "Get stuck"  # this one is repeated, and then the next step never ends
SUGGESTIONS = ["Why is that so?", "Is <b>this</b> text?", "What comes next?"]


class Parrot:
    context = CONTEXT
    step = CONTEXT

    def __init__(self, tokenizer):
        self.sampling = {"temperature": 0}
        self.vocab_size = tokenizer.vocab_size
        self._tokenizer = tokenizer
        self._ids = []

    def rewind(self, length):
        del self._ids[length:]
        return length

    def read(self, ids):
        self._ids += ids
        logits = np.zeros(self.vocab_size, np.float32)
        logits[self._tokenizer.encode(self._rest(), max_tokens=1)] = 1
        return logits

    def _rest(self):
        *_, asked, reply = self._tokenizer.decode_bytes(self._ids).split(b"<|im_start|>")
        asked = asked.removeprefix(b"user\n").removesuffix(b"<|im_end|>\n")
        _, closed, answer = reply.partition(b"</think>")
        if not closed:
            reasoning = reply.removeprefix(b"assistant\n<think>\n")
            return (b"They want: %s</think>" % asked)[len(reasoning) :]
        answer = answer.lstrip(b"\n")
        if asked == PROMPT_IDS.encode():
            start = len(self._ids) - self._ids[::-1].index(self._tokenizer.eos_id)
            asked = str(self._ids[:start]).encode()
        if asked == FAULT.encode():
            raise RuntimeError(FAULT)
        if asked == answer == STUCK.encode():
            threading.Event().wait()
        if asked == suggestions.REQUEST.encode():
            asked = "\n".join(f"{n}. {text}" for n, text in enumerate(SUGGESTIONS, 1)).encode()
        if asked.endswith(ENDLESS.encode()) and len(answer) >= len(asked):
            time.sleep(0.05)  # to spare the processor, and the window
            return b" and" if answer.endswith(b" on") else b" on"
        return asked[len(answer) :] + b"<|im_end|>"


def open_parrot(name, **_):
    tokenizer = lexel.load(hub_folder(SMOLLM3))
    return lexel.assistant.Model(name, Parrot(tokenizer), tokenizer, Chat(tokenizer))


if __name__ == "__main__":
    lexel.assistant.open_model = open_parrot
    main()
