"""/v1/chat/completions and /v1/models, in OpenAI's shapes."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator
from typing import Any, Literal
from uuid import uuid4

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Router
from pydantic import BaseModel, StrictBool, StrictFloat, StrictInt

from lexel.assistant import Delta, Options, Reply
from lexel.assistant.options import Thinking
from lexel.chat.request import read_request
from lexel.errors import InputError
from lexel.web.api.request_bodies import Body, Messages, Tools, unsupported
from lexel.web.model_thread import Job
from lexel.web.refusals import Refusal, clients_json, refusal_for
from lexel.web.server_sent_events import event, event_stream
from lexel.web.site import current_site

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

router = Router()

_STARTED = int(time.time())
_DELTA_FIELDS = {"text": "content", "reasoning": "reasoning_content"}
# Fields that are not supported, each with the value that asks for nothing and so is accepted.
_NEUTRAL: dict[str, object] = {
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "logit_bias": {},
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "functions": [],
    "audio": None,
    "web_search_options": None,
    "chat_template": None,
    "structured_outputs": None,
    "stop_token_ids": [],
    "ignore_eos": False,
    "min_tokens": 0,
}


class StreamOptions(BaseModel):
    include_usage: StrictBool | None = False


class TemplateOptions(BaseModel, extra="forbid"):
    enable_thinking: StrictBool | None = None


class Sampling(BaseModel):
    """The fields that `Options` takes as they are."""

    seed: StrictInt | None = None
    temperature: StrictFloat | None = None
    top_p: StrictFloat | None = None
    min_p: StrictFloat | None = None
    repetition_penalty: StrictFloat | None = None
    presence_penalty: StrictFloat | None = None
    frequency_penalty: StrictFloat | None = None


class Completion(Body, Sampling):
    messages: Messages
    tools: Tools | None = None
    tool_choice: Any = None
    parallel_tool_calls: StrictBool | None = True
    max_tokens: StrictInt | None = None
    max_completion_tokens: StrictInt | None = None
    top_k: StrictInt | None = None
    stop: Any = None
    stream: StrictBool | None = False
    stream_options: StreamOptions | None = None
    reasoning_effort: Effort | None = None
    thinking_token_budget: StrictInt | None = Options.thinking_budget
    chat_template_kwargs: TemplateOptions | None = None
    continue_final_message: StrictBool | None = False

    def options(self) -> Options:
        limit = self.max_completion_tokens
        return Options(
            thinking=self._thinking(),
            thinking_budget=self.thinking_token_budget,
            max_tokens=self.max_tokens if limit is None else limit,
            stop=self._stop(),
            tool_choice=self._tool_choice(),
            continue_final_message=bool(self.continue_final_message),
            top_k=0 if self.top_k == -1 else self.top_k,  # vLLM's other way to say "no limit"
            **self.model_dump(include=set(Sampling.model_fields)),
        )

    def _thinking(self) -> Thinking:
        enabled = self.chat_template_kwargs and self.chat_template_kwargs.enable_thinking
        if enabled is not None:
            return "on" if enabled else "off"
        if self.reasoning_effort is not None:
            return "off" if self.reasoning_effort == "none" else "on"
        return "auto"

    def _stop(self) -> list[str]:
        if not isinstance(self.stop, str | list | None):
            raise InputError("stop must be a text or a list of texts")
        return [self.stop] if self.stop and isinstance(self.stop, str) else self.stop or []

    def _tool_choice(self) -> str:
        match self.tool_choice:
            case None | "auto" | "none" | "required":
                return self.tool_choice or "auto"
            case {"type": "function", "function": {"name": str(name)}}:
                return name
        raise unsupported("this tool_choice", 'give "auto", "none", "required" or one function')


@router.get("/v1/models")
async def models(request: HttpRequest) -> dict[str, Any]:
    return {"object": "list", "data": [_model_card()] if current_site().model else []}


@router.get("/v1/models/{path:name}")
async def model(request: HttpRequest, name: str) -> dict[str, Any]:
    card = _model_card()
    if name != card["id"]:
        message = f"the model here is {card['id']}, not {name!r}"
        raise Refusal(404, message, code="model_not_found", param="model")
    return card


@router.post("/v1/chat/completions")
async def complete(request: HttpRequest, body: Completion) -> Any:
    site = current_site()
    model = site.require_model()
    opens_a_turn = not body.continue_final_message
    body.refuse_unless_neutral(_NEUTRAL | {"add_generation_prompt": opens_a_turn})
    site.model_thread.check_room()
    cancel = threading.Event()
    # The prompt is built and checked before it queues, so that a bad one is refused at once.
    with clients_json():
        asked = read_request({"messages": body.messages, "tools": body.tools})
        steps = await asyncio.to_thread(
            model.stream, asked.messages, body.options(), tools=asked.tools, cancel=cancel
        )
    job = site.model_thread.start(request, lambda _: steps, cancel)
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time.time()), "model": model.name}
    if body.stream:
        return _streamed(job, body, head | {"object": "chat.completion.chunk"})
    reply = _finished(await job.results())
    choice = _choice(reply.finish_reason, message=_message(reply, body))
    return head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}


def _streamed(
    job: Job[Delta | Reply], body: Completion, head: dict[str, Any]
) -> StreamingHttpResponse:
    with_usage = body.stream_options and body.stream_options.include_usage

    def chunk(delta: dict[str, Any], finish_reason: str | None = None) -> str:
        choices = [_choice(finish_reason, delta=delta)]
        usage = {"usage": None} if with_usage else {}
        return event(json.dumps(head | {"choices": choices} | usage))

    async def chunks() -> AsyncIterator[str]:
        yield chunk({"role": "assistant", "content": ""})
        batch: list[Delta | Reply] = []
        try:
            async for batch in job.batches():
                deltas = (step for step in batch if isinstance(step, Delta))
                yield "".join(chunk({_DELTA_FIELDS[delta.kind]: delta.text}) for delta in deltas)
            reply = _finished(batch)
        except Exception as error:  # the status has been sent, so this is the only way to tell
            yield event(json.dumps(refusal_for(error).body()))
        else:
            for index, call in enumerate(_message(reply, body).get("tool_calls", ())):
                yield chunk({"tool_calls": [{"index": index, **call}]})
            yield chunk({}, reply.finish_reason)
            if with_usage:
                yield event(json.dumps(head | {"choices": [], "usage": _usage(reply)}))
        yield event("[DONE]")

    return event_stream(chunks())


def _finished(steps: list[Delta | Reply]) -> Reply:
    # If the client is still there to be told, only a shutdown can have cancelled its reply.
    match steps:
        case [*_, Reply() as reply] if reply.finish_reason != "cancelled":
            return reply
    raise Refusal(503, "the server is stopping")


def _message(reply: Reply, body: Completion) -> dict[str, Any]:
    message = {"refusal": None, "reasoning_content": None} | reply.message
    if body.parallel_tool_calls is False and "tool_calls" in reply.message:
        return message | {"tool_calls": reply.message["tool_calls"][:1]}
    return message


def _choice(finish_reason: str | None, **content: dict[str, Any]) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(reply: Reply) -> dict[str, Any]:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
    }


def _model_card() -> dict[str, Any]:
    model = current_site().require_model()
    card = {"id": model.name, "object": "model", "created": _STARTED, "owned_by": "lexel"}
    return card | {"max_model_len": model.context}
