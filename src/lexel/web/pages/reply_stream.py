"""Showing a reply as it is written, to any number of pages."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from uuid import UUID

from django.http import HttpRequest, StreamingHttpResponse
from django.views.decorators.http import require_GET

from lexel.assistant import Sentences
from lexel.web.models import Exchange, Status
from lexel.web.pages.markup import markdown, part
from lexel.web.pages.replies import Writing, writings
from lexel.web.server_sent_events import event, event_stream
from lexel.web.site import current_site

_SECONDS_BETWEEN_DRAWS = 0.05


@require_GET
async def stream(request: HttpRequest, id: UUID, number: int) -> StreamingHttpResponse:
    return event_stream(_events(id, number, "aloud" in request.GET))


async def _events(id: UUID, number: int, is_aloud: bool) -> AsyncIterator[str]:
    site, rows = current_site(), Exchange.objects.filter(conversation=id, id=number)
    if writing := writings.get(number):
        async for progress in _progress(writing, is_aloud):
            yield progress
    gone = Exchange(
        conversation_id=id, id=number, status=Status.FAILED, error="it has been deleted"
    )
    exchange = await rows.afirst() or gone
    yield event(markdown(exchange.reasoning), "reasoning")
    yield event(markdown(exchange.answer), "answer")
    if site.model and exchange.prompt_tokens:
        yield event(part("meter", exchange, site), "meter")
    yield event(part("footer", exchange, site), "footer")
    if writing and not exchange.suggestions:
        while writings.get(number) is writing:
            await asyncio.sleep(_SECONDS_BETWEEN_DRAWS)
        yield event(part("suggestions", writing.exchange.suggestions), "suggestions")
    yield event("", "end")


async def _progress(writing: Writing, is_aloud: bool) -> AsyncIterator[str]:
    exchange, sentences = writing.exchange, Sentences()
    shown, spoken, is_over = {"reasoning": "", "answer": ""}, 0, False
    while not is_over:
        is_over = writing.is_saved or writings.get(exchange.id) is not writing
        started, texts = time.monotonic(), {name: getattr(exchange, name) for name in shown}
        for name, text in texts.items():
            if text != shown[name]:
                yield event(markdown(text), name)
        if texts != shown:
            yield event(part("meter", exchange, current_site()), "meter")
        if is_aloud:
            new = sentences.feed(texts["answer"][spoken:])
            new += sentences.finish() if is_over and exchange.status != Status.STOPPED else []
            yield "".join(event(json.dumps(sentence), "sentence") for sentence in new)
        shown, spoken = texts, len(texts["answer"])
        # Each draw is of the whole text so far, so a long reply is drawn less often.
        pause = max(_SECONDS_BETWEEN_DRAWS, 20 * (time.monotonic() - started))
        await asyncio.sleep(0 if is_over else min(pause, 1))
