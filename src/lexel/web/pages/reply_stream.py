"""Writing a reply on the chat page: into the database, and as events to the browser."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from uuid import UUID
from weakref import WeakValueDictionary

from asgiref.sync import sync_to_async
from django.forms import model_to_dict
from django.http import HttpRequest, StreamingHttpResponse
from django.views.decorators.http import require_GET

from lexel.assistant import Delta, Options, Reply, Sentences
from lexel.web.model_thread import Job
from lexel.web.models import Exchange, Status
from lexel.web.pages.markup import markdown, part
from lexel.web.refusals import refusal_for
from lexel.web.server_sent_events import event, event_stream
from lexel.web.site import current_site

_SECONDS_BETWEEN_SAVES = 1.0
_SECONDS_BETWEEN_DRAWS = 0.05
_STATUSES = {"cancelled": Status.STOPPED, "length": Status.LENGTH}

_in_progress: WeakValueDictionary[UUID, Job[Delta]] = WeakValueDictionary()


def cancel(conversation: UUID) -> None:
    """Stop the conversation's reply, whether it is being written, queued or not yet asked for."""
    waiting = Exchange.objects.filter(conversation=conversation, status=Status.WAITING)
    waiting.update(status=Status.STOPPED)
    if job := _in_progress.get(conversation):
        job.cancel()


@require_GET
async def stream(request: HttpRequest, id: UUID, number: int) -> StreamingHttpResponse:
    return event_stream(_events(request, id, number))


async def _events(request: HttpRequest, id: UUID, number: int) -> AsyncIterator[str]:
    """The first page to connect starts the reply. A page that reconnects gets what was saved."""
    site = current_site()
    rows = Exchange.objects.filter(conversation=id, id=number).select_related("conversation")
    first = await rows.filter(status=Status.WAITING).aupdate(status=Status.UNFINISHED)
    exchange = await rows.afirst() or Exchange(
        conversation_id=id, id=number, status=Status.FAILED, error="this reply was deleted"
    )
    if first:
        try:
            async for progress in _progress(request, exchange):
                yield progress
        except Exception as error:
            exchange.status, exchange.error = Status.FAILED, str(refusal_for(error))
            await rows.aupdate(status=exchange.status, error=exchange.error)
    yield _drawn(exchange, {"reasoning", "text"})
    if site.model and exchange.prompt_tokens:
        yield event(part("meter", exchange, site), "meter")
    yield event(part("footer", exchange, site), "footer")
    if first and exchange.status == Status.DONE and not site.model_thread.queue.load:
        job = site.model_thread.start(request, partial(_suggest, exchange))
        yield event(part("suggestions", await job.results()), "suggestions")
    yield event("", "end")


async def _progress(request: HttpRequest, exchange: Exchange) -> AsyncIterator[str]:
    sentences = Sentences()
    job = current_site().model_thread.start(request, partial(_write, exchange))
    _in_progress[exchange.conversation_id] = job
    async for deltas in job.batches():
        started = time.monotonic()
        drawn = _drawn(exchange, {delta.kind for delta in deltas})
        # Each draw is of the whole text so far, so a long reply is drawn less often.
        pause = max(_SECONDS_BETWEEN_DRAWS, 20 * (time.monotonic() - started))
        answered = "".join(delta.text for delta in deltas if delta.kind == "text")
        yield drawn + _spoken(sentences.feed(answered))
        await asyncio.sleep(min(pause, 1))
    if exchange.status == Status.UNFINISHED:  # it never left the queue, or the server is stopping
        exchange.status = Status.STOPPED
        await sync_to_async(_save)(exchange)
    elif exchange.status != Status.STOPPED:
        yield _spoken(sentences.finish())


def _drawn(exchange: Exchange, kinds: set[str]) -> str:
    reasoning = event(markdown(exchange.reasoning), "reasoning") if "reasoning" in kinds else ""
    return reasoning + (event(markdown(exchange.answer), "answer") if "text" in kinds else "")


def _spoken(sentences: list[str]) -> str:
    return "".join(event(json.dumps(sentence), "sentence") for sentence in sentences)


def _write(exchange: Exchange, stop: threading.Event) -> Iterator[Delta]:
    """This runs on the model's thread, so the reply is saved even after its reader has left."""
    conversation = exchange.conversation
    messages = [*conversation.history(), {"role": "user", "content": exchange.question}]
    model, saved = current_site().require_model(), time.monotonic()
    try:
        for step in model.stream(messages, _options(exchange), fit=True, cancel=stop):
            if isinstance(step, Reply):
                _finish(exchange, step)
                continue
            if step.kind == "text":
                exchange.answer += step.text
            else:
                exchange.reasoning += step.text
            yield step
            if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
                _save(exchange)
                saved = time.monotonic()
    finally:
        _save(exchange)


def _finish(exchange: Exchange, reply: Reply) -> None:
    exchange.status = _STATUSES.get(reply.finish_reason, Status.DONE)
    exchange.answer = reply.text
    exchange.prompt_tokens = reply.prompt_tokens
    exchange.reply_tokens = reply.completion_tokens
    exchange.reasoning_tokens = reply.reasoning_tokens
    exchange.dropped_tokens = reply.dropped_tokens


def _suggest(exchange: Exchange, stop: threading.Event) -> list[str]:
    model, messages = current_site().require_model(), exchange.conversation.history()
    exchange.suggestions = model.suggest(messages, _options(exchange), cancel=stop)
    _save(exchange)
    return list(exchange.suggestions)


def _options(exchange: Exchange) -> Options:
    return Options(thinking=exchange.conversation.mode)


def _save(exchange: Exchange) -> None:
    # Not `save()`, which would bring back a row that was deleted meanwhile.
    Exchange.objects.filter(id=exchange.id).update(**model_to_dict(exchange))
