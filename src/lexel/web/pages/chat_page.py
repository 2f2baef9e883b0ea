"""The chat page: listing, opening, adding to and deleting conversations."""

from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.text import Truncator
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from django_htmx.http import HttpResponseClientRedirect, replace_url

from lexel.assistant import Options
from lexel.errors import InputError
from lexel.web.models import Conversation, Exchange, Mode
from lexel.web.pages import reply_stream
from lexel.web.pages.markup import part
from lexel.web.site import current_site


@require_safe
def home(request: HttpRequest) -> HttpResponse:
    return redirect("chat" if current_site().model else "playground")


@require_safe
def new(request: HttpRequest) -> HttpResponse:
    return _page(request, Conversation(), [])  # saved with its first question


@require_http_methods(["GET", "HEAD", "DELETE"])
def saved(request: HttpRequest, id: UUID) -> HttpResponse:
    if request.method != "DELETE":
        conversation = get_object_or_404(Conversation, id=id)
        return _page(request, conversation, list(conversation.exchanges.all()))
    reply_stream.cancel(id)
    Conversation.objects.filter(id=id).delete()
    if request.htmx.current_url_abs_path == request.path:
        return HttpResponseClientRedirect(reverse("chat"))
    return HttpResponse()


@require_POST
def ask(request: HttpRequest, id: UUID) -> HttpResponse:
    question = request.POST.get("question", "").replace("\r\n", "\n")
    if not question.strip():
        raise InputError("the message is empty")
    with transaction.atomic():
        title = Truncator(" ".join(question.lstrip()[:200].split())).chars(80)
        conversation, _ = Conversation.objects.get_or_create(id=id, defaults={"title": title})
        return _add_exchange(request, conversation, question)


@require_POST
def again(request: HttpRequest, id: UUID, number: int) -> HttpResponse:
    """Replace the last reply with a new one."""
    with transaction.atomic():
        exchange = get_object_or_404(Exchange, conversation=id, id=number)
        if exchange != exchange.conversation.exchanges.last():
            raise InputError("the conversation has gone on since; reload the page")
        exchange.delete()
        return _add_exchange(request, exchange.conversation, exchange.question)


@require_POST
def stop(request: HttpRequest, id: UUID) -> HttpResponse:
    reply_stream.cancel(id)
    return HttpResponse(status=204)


def _add_exchange(request: HttpRequest, conversation: Conversation, question: str) -> HttpResponse:
    site = current_site()
    model = site.require_model()
    site.model_thread.check_room()
    conversation.mode = request.POST.get("mode", conversation.mode)
    # Refuse a question that cannot be answered now, while it is still in the user's box.
    asked = [{"role": "user", "content": question}]
    model.stream(asked, Options(thinking=conversation.mode), fit=True).close()
    reply_stream.cancel(conversation.id)
    conversation.save()
    n_tokens = model.tokenizer.count(question, plain=True, add_special_tokens=False)
    exchange = conversation.exchanges.create(question=question, question_tokens=n_tokens)
    history = part("history", Conversation.objects.all(), conversation, replaces=True)
    response = HttpResponse(part("exchange", exchange, site) + history)
    return replace_url(response, reverse("conversation", args=[conversation.id]))


def _page(
    request: HttpRequest, conversation: Conversation, exchanges: list[Exchange]
) -> HttpResponse:
    context = {
        "site": current_site(),
        "conversations": Conversation.objects.all(),
        "conversation": conversation,
        "exchanges": exchanges,
        "modes": Mode.choices,
    }
    return render(request, "chat.html", context)
