"""/v1/chat/completions and /v1/models, in OpenAI's shapes."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, StrictBool, StrictInt

from lexel.assistant import Delta, Logprob, Options, Reply
from lexel.assistant.options import Thinking
from lexel.chat import ToolCallDelta
from lexel.errors import InputError
from lexel.web.api import generation_requests as shared
from lexel.web.api.generation_requests import GenerationRequest, Json, Step
from lexel.web.api.request_bodies import Body, Messages, Tools, unsupported
from lexel.web.refusals import Refusal
from lexel.web.site import current_site

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

router = Router()

_MODES = ("auto", "none", "required")
_STARTED = int(time.time())
_DELTA_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


class TemplateOptions(BaseModel, extra="forbid"):
    enable_thinking: StrictBool | None = None


class PromptFields(Body):
    """The fields besides the messages that decide a prompt, here and in /tokenize."""

    tools: Tools | None = None
    tool_choice: Any = None
    reasoning_effort: Effort | None = None
    continue_final_message: StrictBool | None = False
    add_generation_prompt: StrictBool | None = None

    def prompt_options(self, enable_thinking: bool | None) -> Json:
        thinking: Thinking = "auto"
        if enable_thinking is not None:
            thinking = "on" if enable_thinking else "off"
        elif self.reasoning_effort is not None:
            thinking = "off" if self.reasoning_effort == "none" else "on"
        return {"thinking": thinking, "tool_choice": self._tool_choice()}

    def _tool_choice(self) -> str:
        match self.tool_choice:
            case mode if mode is None or mode in _MODES:
                return self.tool_choice or "auto"
            case {"type": "function", "function": {"name": str(name)}} if name not in _MODES:
                return name
        raise unsupported("this tool_choice", 'give "auto", "none", "required" or one function')


class Completion(GenerationRequest, PromptFields):
    messages: Messages
    parallel_tool_calls: StrictBool | None = True
    max_tokens: StrictInt | None = None
    max_completion_tokens: StrictInt | None = None
    logprobs: StrictBool | None = False
    top_logprobs: StrictInt | None = None
    thinking_token_budget: StrictInt | None = Options.thinking_budget
    chat_template_kwargs: TemplateOptions | None = None

    def options(self) -> list[Options]:
        self.refuse_unless_neutral({"echo": False, "best_of": 1})
        if self.top_logprobs and not self.logprobs:
            raise InputError("top_logprobs needs logprobs to be true")
        if self.add_generation_prompt == (is_continued := bool(self.continue_final_message)):
            raise unsupported("add_generation_prompt", "leave it out, or continue_final_message")
        limit, template = self.max_completion_tokens, self.chat_template_kwargs
        return self.choices_options(
            **self.prompt_options(template.enable_thinking if template else None),
            thinking_budget=self.thinking_token_budget,
            max_tokens=self.max_tokens if limit is None else limit,
            parallel_tool_calls=self.parallel_tool_calls is not False,
            stream_arguments=bool(self.stream),
            logprobs=(self.top_logprobs or 0) if self.logprobs else None,
            continue_final_message=is_continued,
        )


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
    model, count = current_site().require_model(), body.n or 1

    def prepare(cancel: threading.Event) -> shared.Streams:
        tools = body.tools or None
        return [model.stream(body.messages, o, tools=tools, cancel=cancel) for o in body.options()]

    job = await shared.start_choices(request, prepare)
    if body.stream:
        head, opening = shared.head_of("chatcmpl", "chat.completion.chunk"), {"role": "assistant"}
        openings: list[Json | None] = [
            _choice(index, delta=opening | {"content": ""}) for index in range(count)
        ]
        return shared.streamed(job, body, head, openings, _Chunks().choices_of)
    replies = await shared.replies_of(job, count)
    choices = [
        _choice(
            index,
            reply.finish_reason,
            reply.logprobs if body.logprobs else None,
            message={"refusal": None, "reasoning_content": None} | reply.message,
        )
        for index, reply in enumerate(replies)
    ]
    head = shared.head_of("chatcmpl", "chat.completion")
    return head | {"choices": choices, "usage": shared.usage_of(replies, body)}


class _Chunks:
    """Numbers the calls of each choice as they come."""

    def __init__(self) -> None:
        self._places: dict[int, dict[str, int]] = defaultdict(dict)

    def choices_of(self, index: int, step: Step) -> Iterator[Json]:
        match step:
            case Delta(kind, text, logprobs):
                yield _choice(index, None, logprobs or None, delta={_DELTA_FIELDS[kind]: text})
            case ToolCallDelta(name, text, id):
                if id not in (places := self._places[index]):
                    places[id] = len(places)
                    function = {"name": name, "arguments": ""}
                    call = {"index": places[id], "id": id, "type": "function", "function": function}
                    yield _choice(index, delta={"tool_calls": [call]})
                more = {"index": places[id], "function": {"arguments": text}}
                yield _choice(index, delta={"tool_calls": [more]})
            case Reply():
                yield _choice(index, step.finish_reason, delta={})


def _choice(
    index: int,
    reason: str | None = None,
    logprobs: Sequence[Logprob] | None = None,
    **content: Json,
) -> Json:
    scores = None
    if logprobs is not None:
        entries = [_entry(one) | {"top_logprobs": list(map(_entry, one.top))} for one in logprobs]
        scores = {"content": entries, "refusal": None}
    return {"index": index, **content, "logprobs": scores, "finish_reason": reason}


def _entry(one: Logprob) -> Json:
    token = one.token.decode(errors="backslashreplace")
    return {"token": token, "logprob": one.logprob, "bytes": list(one.token)}


def _model_card() -> dict[str, Any]:
    model = current_site().require_model()
    card = {"id": model.name, "object": "model", "created": _STARTED, "owned_by": "lexel"}
    return card | {"max_model_len": model.context}
