"""What the two routes that generate have in common: their fields, and running their choices."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import replace
from typing import Annotated, Any
from uuid import uuid4

from django.http import HttpRequest, StreamingHttpResponse
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from lexel.assistant import Delta, Options, Reply
from lexel.chat import ToolCallDelta
from lexel.errors import InputError
from lexel.web.api.request_bodies import Body, unsupported
from lexel.web.model_thread import Job
from lexel.web.refusals import Refusal, clients_json, refusal_for
from lexel.web.request_limits import MAX_CHOICES
from lexel.web.server_sent_events import event, event_stream
from lexel.web.site import current_site

Json = dict[str, Any]
Step = Delta | ToolCallDelta | Reply
Streams = list[Iterable[Step]]  # one for each choice

# Fields of OpenAI's, vLLM's, SGLang's and llama.cpp's that would change the result and are not
# supported. Each has the value that asks for nothing, and so is accepted.
_NEUTRAL: dict[str, object] = {
    "logit_bias": {},
    "modalities": ["text"],
    "ignore_eos": False,
    "min_tokens": 0,
    "use_beam_search": False,
    "include_stop_str_in_output": False,
    "suffix": "",
    "grammar": "",
    **{name: [] for name in ("functions", "stop_token_ids", "bad_words", "documents")},
    **dict.fromkeys(["audio", "web_search_options", "chat_template", "prompt_logprobs"]),
    **dict.fromkeys(["allowed_token_ids", "truncate_prompt_tokens", "guided_decoding"]),
    **dict.fromkeys(["guided_grammar", "guided_whitespace_pattern", "structural_tag"]),
    **dict.fromkeys(["json_schema", "regex", "ebnf", "format"]),
}


class StreamOptions(BaseModel):
    include_usage: StrictBool | None = False


class Sampling(BaseModel):
    """The fields that `Options` takes as they are."""

    seed: StrictInt | None = None
    temperature: StrictFloat | None = None
    top_p: StrictFloat | None = None
    min_p: StrictFloat | None = None
    repetition_penalty: StrictFloat | None = None
    presence_penalty: StrictFloat | None = None
    frequency_penalty: StrictFloat | None = None


class GenerationRequest(Body, Sampling):
    n: Annotated[StrictInt, Field(ge=1, le=MAX_CHOICES)] | None = 1
    top_k: StrictInt | None = None
    stop: Any = None
    stream: StrictBool | None = False
    stream_options: StreamOptions | None = None
    response_format: Json | None = None
    structured_outputs: Json | None = None  # vLLM's, and below, its older names
    guided_json: Json | str | None = None
    guided_choice: list[Any] | None = None
    guided_regex: str | None = None

    def choices_options(self, **own: Any) -> list[Options]:
        """The options of each of the `n` choices. `own` are those of the route."""
        self.refuse_unless_neutral(_NEUTRAL)
        options = Options(
            stop=self._stop(),
            top_k=0 if self.top_k == -1 else self.top_k,  # vLLM's other way to say "no limit"
            response_format=self._format(),
            **self.model_dump(include=set(Sampling.model_fields)),
            **own,
        )
        seeds = (None if self.seed is None else (self.seed + n) % 2**64 for n in range(self.n or 1))
        return [replace(options, seed=seed) for seed in seeds]

    def _stop(self) -> list[str]:
        if not isinstance(self.stop, str | list | None):
            raise InputError("stop must be a text or a list of texts")
        return [self.stop] if self.stop and isinstance(self.stop, str) else self.stop or []

    def _format(self) -> Json | None:
        """Whichever constraint is given, as a `response_format`."""
        given = {f"guided_{kind}": getattr(self, f"guided_{kind}") for kind in _KINDS}
        given |= {f"structured_outputs.{k}": v for k, v in (self.structured_outputs or {}).items()}
        formats = {
            name: _as_format(name, value)
            for name, value in given.items()
            if value is not None and value is not False
        }
        if self.response_format not in (None, {"type": "text"}):
            formats["response_format"] = self.response_format or {}
        if len(formats) > 1:
            raise InputError(f"give only one of {' and '.join(formats)}")
        return next(iter(formats.values()), None)


_KINDS = ("json", "choice", "regex")


def _as_format(name: str, value: Any) -> Json:
    match name.removeprefix("guided_").removeprefix("structured_outputs."):
        case "json":
            try:
                schema = json.loads(value) if isinstance(value, str) else value
            except ValueError:
                raise InputError(f"{name} is not valid JSON") from None
            return {"type": "json_schema", "json_schema": {"schema": schema}}
        case "json_object":
            return {"type": "json_object"}
        case "choice":
            return {"type": "choice", "choices": value}
        case "regex":
            return {"type": "regex", "regex": value}
    raise unsupported(f"{name:.60}")


async def start_choices(
    request: HttpRequest, prepare: Callable[[threading.Event], Streams]
) -> Job[tuple[int, Step]]:
    """Queue the choices as one job, whose results are numbered by their choice."""
    site, cancel = current_site(), threading.Event()
    site.model_thread.check_room()
    # The prompts are built and checked before they queue, so that a bad one is refused at once.
    with clients_json():
        streams = await asyncio.to_thread(prepare, cancel)
    steps = ((index, step) for index, stream in enumerate(streams) for step in stream)
    return site.model_thread.start(request, lambda _: steps, cancel)


def head_of(prefix: str, kind: str) -> Json:
    name = current_site().require_model().name
    return {
        "id": f"{prefix}-{uuid4().hex}",
        "object": kind,
        "created": int(time.time()),
        "model": name,
    }


async def replies_of(job: Job[tuple[int, Step]], count: int) -> list[Reply]:
    return _finished([step for _, step in await job.results() if isinstance(step, Reply)], count)


def streamed(
    job: Job[tuple[int, Step]],
    body: GenerationRequest,
    head: Json,
    openings: list[Json | None],
    choices_of: Callable[[int, Step], Iterator[Json]],
) -> StreamingHttpResponse:
    """`openings` has, for each choice, what is sent before it starts."""
    with_usage = body.stream_options and body.stream_options.include_usage

    def chunks(choices: Iterable[Json]) -> str:
        usage = {"usage": None} if with_usage else {}
        return "".join(event(json.dumps(head | {"choices": [one]} | usage)) for one in choices)

    async def events() -> AsyncIterator[str]:
        yield chunks(filter(None, openings))
        replies: list[Reply] = []
        try:
            async for batch in job.batches():
                for index, step in batch:
                    if isinstance(step, Reply):
                        replies += _finished([step], 1)
                    yield chunks(choices_of(index, step))
            _finished(replies, len(openings))
        except Exception as error:  # the status has been sent, so this is the only way to tell
            yield event(json.dumps(refusal_for(error).body()))
        else:
            if with_usage:
                yield event(json.dumps(head | {"choices": [], "usage": usage_of(replies, body)}))
        yield event("[DONE]")

    return event_stream(events())


def usage_of(replies: list[Reply], body: GenerationRequest) -> Json:
    """A prompt counts once, however many choices it has."""
    firsts = replies[:: body.n or 1]
    prompt = sum(reply.prompt_tokens for reply in firsts)
    completion = sum(reply.completion_tokens for reply in replies)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": sum(reply.cached_tokens for reply in firsts)},
        "completion_tokens_details": {
            "reasoning_tokens": sum(reply.reasoning_tokens for reply in replies)
        },
    }


def _finished(replies: list[Reply], count: int) -> list[Reply]:
    # If the client is still there to be told, only a shutdown can have cancelled its reply.
    if len(replies) < count or any(reply.finish_reason == "cancelled" for reply in replies):
        raise Refusal(503, "the server is stopping")
    return replies
