"""Writing the chat page's replies. The server owns each, so it goes on whatever the pages do."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from uuid import UUID

from django.forms import model_to_dict

from lexel.assistant import Delta, Options, Reply
from lexel.assistant.chat_model import prompter_of
from lexel.chat import Chat
from lexel.errors import LexelError
from lexel.web.model_thread import Job
from lexel.web.models import Exchange, Status
from lexel.web.refusals import refusal_for
from lexel.web.site import current_site

_SECONDS_BETWEEN_SAVES = 1.0
_STATUSES = {"cancelled": Status.STOPPED, "length": Status.LENGTH}


@dataclass
class Writing:
    """A reply that is queued or being written."""

    exchange: Exchange  # as far as it has come; the database lags behind it
    old_answer: str  # of the try before, which stays until this one has an answer
    job: Job[None] = field(init=False)
    is_saved: bool = False  # whole; only its suggestions may still come

    @property
    def answer(self) -> str:
        return str(self.exchange.answer or self.old_answer)


writings: dict[int, Writing] = {}  # by the id of the exchange


def start(saved: Exchange) -> None:
    """Queue a reply to a saved question, in place of any that it has."""
    asked = {name: getattr(saved, name) for name in ("id", "conversation", "question")}
    new = Exchange(**asked, question_tokens=saved.question_tokens, status=Status.UNFINISHED)
    writing = Writing(new, saved.answer)
    writing.job = current_site().model_thread.start(None, lambda stop: _write(writing, stop))
    writings[saved.id] = writing
    writing.job.future.add_done_callback(lambda _: _retire(writing))


def stop(conversation: UUID) -> None:
    for writing in list(writings.values()):
        if writing.exchange.conversation_id == conversation:
            writing.job.cancel()


def save_all() -> None:
    """Keep what there is, for a server that is stopping."""
    for writing in list(writings.values()):
        _retire(writing)


def history(exchanges: Iterable[Exchange], chat: Chat | None) -> list[tuple[int, dict[str, str]]]:
    """Each message that the page shows, without reasoning, and the id of its exchange."""
    found: list[tuple[int, dict[str, str]]] = []
    for one in exchanges:
        if found and found[-1][1]["role"] == "user" and chat and _must_alternate(chat):
            found[-1][1]["content"] += f"\n\n{one.question}"
        else:
            found.append((one.id, {"role": "user", "content": one.question}))
        if one.answer:
            found.append((one.id, {"role": "assistant", "content": one.answer}))
    return found


@cache
def _must_alternate(chat: Chat) -> bool:
    try:
        chat.render([{"role": "user", "content": "?"}] * 2)
    except LexelError:
        return True
    return False


def _write(writing: Writing, stop: threading.Event) -> Iterator[None]:
    site, exchange = current_site(), writing.exchange
    model, options = site.require_model(), Options(thinking=exchange.conversation.mode)
    earlier = list(exchange.conversation.exchanges.filter(id__lt=exchange.id))
    ids, messages = zip(*history([*earlier, exchange], model.chat), strict=True)
    plan, saved = prompter_of(model).plan(messages, options, None, fit=True), time.monotonic()
    exchange.prompt_tokens, exchange.dropped_tokens = plan.prompt_tokens, plan.dropped_tokens
    exchange.seen_from, exchange.saw_only_end = ids[plan.dropped_messages], plan.is_trimmed
    for step in model.stream(messages, options, fit=True, cancel=stop):
        if isinstance(step, Reply):
            exchange.reply_tokens = step.completion_tokens
            exchange.reasoning_tokens = step.reasoning_tokens
            exchange.status = _STATUSES.get(step.finish_reason, Status.DONE)
        elif isinstance(step, Delta):
            exchange.reply_tokens += 1  # near enough until the reply gives the count
            name = "answer" if step.kind == "text" else "reasoning"
            setattr(exchange, name, getattr(exchange, name) + step.text)
        if isinstance(step, Reply) or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES:
            _save(writing)
            saved = time.monotonic()
    writing.is_saved = True
    if exchange.status == Status.DONE and site.model_thread.queue.load == 1:
        messages = tuple(message for _, message in history([*earlier, exchange], model.chat))
        exchange.suggestions = model.suggest(messages, options, cancel=stop)
    yield


def _retire(writing: Writing) -> None:
    """The reply has ended, in whichever way."""
    exchange, future = writing.exchange, writing.job.future
    if writings.get(exchange.id) is not writing:
        return
    if exchange.status == Status.UNFINISHED:
        exchange.status = Status.STOPPED
        if future.done() and not future.cancelled() and (error := future.exception()):
            exchange.status, exchange.error = Status.FAILED, str(refusal_for(error))
    try:
        _save(writing)
    finally:
        if writings.get(exchange.id) is writing:
            del writings[exchange.id]


def _save(writing: Writing) -> None:
    exchange = writing.exchange
    fields = model_to_dict(exchange)
    if writing.old_answer and not exchange.answer:
        fields = {"error": exchange.error}
    # Not `save()`, which would bring back a row that was deleted meanwhile.
    Exchange.objects.filter(id=exchange.id).update(**fields)
