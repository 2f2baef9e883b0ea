"""/v1/completions, in OpenAI's shape."""

import threading
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from django.http import HttpRequest
from ninja import Router
from pydantic import StrictBool, StrictInt

from lexel.assistant import Delta, Logprob, Reply
from lexel.errors import InputError
from lexel.web.api import generation_requests as shared
from lexel.web.api.generation_requests import GenerationRequest, Json, Step
from lexel.web.api.request_bodies import unsupported
from lexel.web.request_limits import MAX_CHOICES
from lexel.web.site import current_site

router = Router()


class TextCompletion(GenerationRequest):
    prompt: Any
    max_tokens: StrictInt | None = 16
    logprobs: StrictInt | None = None
    echo: StrictBool | None = False

    def prompts(self) -> list[Any]:
        """The prompt of each choice."""
        self.refuse_unless_neutral({"best_of": self.n or 1, "add_special_tokens": True})
        if self.echo and self.logprobs is not None:
            raise unsupported("echo", "leave out either it or logprobs")
        given = [self.prompt] if _is_prompt(self.prompt) else self.prompt
        if not isinstance(given, list) or not given or not all(map(_is_prompt, given)):
            raise InputError("prompt must be a text, a list of ids, or a list of either")
        if len(given) * (self.n or 1) > MAX_CHOICES:
            raise InputError(f"n times the number of prompts is over the limit of {MAX_CHOICES}")
        return [prompt for prompt in given for _ in range(self.n or 1)]


@router.post("/v1/completions")
async def complete_text(request: HttpRequest, body: TextCompletion) -> Any:
    model, prompts = current_site().require_model(), body.prompts()
    texts: list[str] = []

    def prepare(cancel: threading.Event) -> shared.Streams:
        options = body.choices_options(max_tokens=body.max_tokens, logprobs=body.logprobs)
        texts.extend(p if isinstance(p, str) else model.tokenizer.decode(p) for p in prompts)
        return [
            model.complete(prompt, options[n % len(options)], cancel=cancel)
            for n, prompt in enumerate(prompts)
        ]

    job = await shared.start_choices(request, prepare)
    head, lengths = shared.head_of("cmpl", "text_completion"), list(map(len, texts))

    def choice(index: int, text: str, logprobs: Sequence[Logprob], reason: str | None) -> Json:
        scores = None if body.logprobs is None else _scores(logprobs, lengths[index])
        return {"index": index, "text": text, "logprobs": scores, "finish_reason": reason}

    def chunks(index: int, step: Step) -> Iterator[Json]:
        if isinstance(step, Delta):
            yield choice(index, step.text, step.logprobs, None)
            lengths[index] += len(step.text)
        elif isinstance(step, Reply):
            yield choice(index, "", (), step.finish_reason)

    if body.stream:
        echoes = [choice(n, text, (), None) if body.echo else None for n, text in enumerate(texts)]
        return shared.streamed(job, body, head, echoes, chunks)
    replies = await shared.replies_of(job, len(prompts))
    choices = [
        choice(n, texts[n] * bool(body.echo) + reply.text, reply.logprobs, reply.finish_reason)
        for n, reply in enumerate(replies)
    ]
    return head | {"choices": choices, "usage": shared.usage_of(replies, body)}


def _is_prompt(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and {*map(type, value)} == {int})


def _scores(logprobs: Sequence[Logprob], start: int) -> Json:
    def shown(one: Logprob) -> str:
        return one.token.decode(errors="backslashreplace")

    # A token is counted for the characters that start in it.
    sizes = (sum(byte & 0xC0 != 0x80 for byte in one.token) for one in logprobs)
    return {
        "tokens": list(map(shown, logprobs)),
        "token_logprobs": [one.logprob for one in logprobs],
        "top_logprobs": [{shown(e): e.logprob for e in (*one.top, one)} for one in logprobs],
        "text_offset": list(accumulate(sizes, initial=start))[:-1],
    }
