"""The chat page: listing, opening, adding to and deleting conversations."""

import threading
from uuid import UUID

from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.text import Truncator
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect, replace_url

from lexel.assistant import Options
from lexel.assistant.model_files import DEFAULT_MODEL
from lexel.errors import InputError
from lexel.web.models import Conversation, Exchange, Mode, Status
from lexel.web.pages import replies
from lexel.web.pages.markup import part
from lexel.web.refusals import Refusal
from lexel.web.site import current_site

_changing = threading.Lock()  # two pages can send at once


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    return redirect("chat" if current_site().model else "playground")


@require_safe
def new(request: HttpRequest) -> HttpResponse:
    return _page(request, Conversation())  # saved with its first question


@require_http_methods(["GET", "HEAD", "DELETE"])
def saved(request: HttpRequest, id: UUID) -> HttpResponse:
    if request.method != "DELETE":
        if request.htmx:
            return _update(get_object_or_404(Conversation, id=id))
        # In place of one that is gone comes a new one, where its draft still shows.
        conversation = Conversation.objects.filter(id=id).first()
        return _page(request, conversation or Conversation(), is_gone=not conversation)
    with _changing:
        replies.stop(id)
        Conversation.objects.filter(id=id).delete()
    if request.htmx.current_url_abs_path == request.path:
        return HttpResponseClientRedirect(reverse("chat"))
    return HttpResponse()


@require_POST
def ask(request: HttpRequest, id: UUID) -> HttpResponse:
    """`seen` is the last exchange that the page shows, if it shows any."""
    question, seen = (
        request.POST.get("question", "").replace("\r\n", "\n"),
        request.POST.get("seen"),
    )
    if not question.strip():
        raise InputError("the message is empty")
    with _changing:
        title = Truncator(" ".join(question.lstrip()[:200].split())).chars(80)
        conversation = Conversation.objects.filter(id=id).first()
        if not conversation and seen:
            raise Http404
        conversation = conversation or Conversation(id=id, title=title)
        last = Exchange.objects.filter(conversation=id).last()
        if last and str(last.id) != seen:
            if last.question != question:  # or else the page has only missed the response
                raise Refusal(409, "this conversation has gone on elsewhere", code="stale")
        else:
            _check(request, conversation, question)
            replies.stop(id)
            count = current_site().tokenizer.count(question, plain=True, add_special_tokens=False)
            with transaction.atomic():
                conversation.save()
                last = conversation.exchanges.create(
                    question=question, question_tokens=count, status=Status.UNFINISHED
                )
            replies.start(last)
    return _update(conversation, aloud=True)


@require_POST
def again(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """Write the last reply anew."""
    with _changing:
        exchange = get_object_or_404(Exchange, conversation=id, id=number)
        conversation = exchange.conversation
        if exchange == conversation.exchanges.last() and not _is_live(exchange):
            _check(request, conversation, exchange.question)
            replies.stop(id)
            conversation.save()
            replies.start(exchange)
    return _update(conversation, aloud=True)


@require_POST
def stop(request: HttpRequest, id: UUID) -> HttpResponse:
    replies.stop(id)
    return HttpResponse(status=204)


def _check(request: HttpRequest, conversation: Conversation, question: str) -> None:
    """Take the page's mode, and refuse what cannot be answered while it is still in the box."""
    site = current_site()
    site.model_thread.check_room()
    conversation.mode = request.POST.get("mode", conversation.mode)
    asked = [{"role": "user", "content": question}]
    site.require_model().stream(asked, Options(thinking=conversation.mode), fit=True).close()


def _is_live(exchange: Exchange) -> bool:
    writing = replies.writings.get(exchange.id)
    return writing is not None and not writing.is_saved


def _shown(conversation: Conversation) -> list[tuple[Exchange, replies.Writing | None]]:
    """Each exchange, with what is being written for it."""
    live = dict(replies.writings)  # first, or a reply that ends now would look interrupted
    return [
        (one, live.get(one.id)) for one in Exchange.objects.filter(conversation=conversation.id)
    ]


def _update(conversation: Conversation, aloud: bool = False) -> HttpResponse:
    """The whole conversation, so that a page is never left with less than the model sees."""
    site = current_site()
    history = part("history", Conversation.objects.all(), conversation, replaces=True)
    response = HttpResponse(part("exchanges", _shown(conversation), site, aloud) + history)
    return replace_url(response, reverse("conversation", args=[conversation.id]))


def _page(request: HttpRequest, conversation: Conversation, is_gone: bool = False) -> HttpResponse:
    context = {
        "site": current_site(),
        "conversations": Conversation.objects.all(),
        "conversation": conversation,
        "shown": _shown(conversation),
        "modes": Mode.choices,
        "default_model": DEFAULT_MODEL,
    }
    status = 404 if is_gone else 200
    response = render(request, "chat.html", context | {"is_gone": is_gone}, status=status)
    response.explained = True
    return response
