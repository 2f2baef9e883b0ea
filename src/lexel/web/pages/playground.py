"""The playground: a text or a conversation as the tokens of one or two tokenizers."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods

import lexel
from lexel.corpus.read.conversations import conversations_in
from lexel.errors import InputError, LexelError
from lexel.web.models import Conversation
from lexel.web.refusals import clients_json
from lexel.web.request_limits import MAX_SHOWN_TOKENS
from lexel.web.site import current_site

_TEXT = """\
The slope of x^2 is 2x, so at x = 1024 it is 2048.

def fetch(self, url: str) -> bytes:
    return self.session.get(url, timeout=30)

After goodwill impairment, income for the year rose 12%.
RuntimeError: the event loop is not running"""
_MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What does <|im_end|> mean?"},
    {"role": "assistant", "content": "It ends a turn."},
]
_THINKING = {"on": True, "off": False}
_SIGNS = {"\n": "↵", "\t": "⇥"}
_LINE_END = re.compile(rb"\n[ \t]*\Z")

Encoded = tuple[Sequence[int], Sequence[int] | None]  # ids, and their mask if they have one


@require_http_methods(["GET", "HEAD", "POST"])
def text(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return _page(request, "text", _TEXT)
    # A form sends every line end as CRLF, whatever was typed.
    typed = request.POST.get("text", "").replace("\r\n", "\n")
    plain, special = "plain" in request.POST, "special" in request.POST
    return _panes(
        request, lambda tok: (tok.encode(typed, plain=plain, add_special_tokens=special), None)
    )


@require_http_methods(["GET", "HEAD", "POST"])
def conversation(request: HttpRequest, id: UUID | None = None) -> HttpResponse:
    if request.method != "POST":
        if id is None:
            return _page(request, "conversation", _MESSAGES)
        saved = get_object_or_404(Conversation, id=id)
        return _page(request, "conversation", saved.history(), thinking=saved.mode)

    def encode(tok: lexel.Tokenizer) -> Encoded:
        (_, record), *others = conversations_in(request.POST.get("text", ""), "conversation")
        if others:
            raise InputError(f"there are {len(others) + 1:,} conversations here; write only one")
        # The form's switches apply only where the conversation's own options leave room.
        if "opened" in request.POST and not record.continue_final_message:
            record = replace(record, add_generation_prompt=True)
        chat, thinking = current_site().chat_of(tok), _THINKING.get(request.POST.get("thinking"))
        with clients_json():
            prompt = record.encode(chat, thinking=thinking)
        return prompt.ids, prompt.assistant_mask

    return _panes(request, encode)


def _page(request: HttpRequest, view: str, sample: object, thinking: str = "") -> HttpResponse:
    context = {"view": view, "sample": sample, "thinking": thinking, "site": current_site()}
    return render(request, "playground.html", context)


def _panes(request: HttpRequest, encode: Callable[[lexel.Tokenizer], Encoded]) -> HttpResponse:
    panes: list[tuple[str, object]] = []  # by tokenizer: a pane, or the text of an error
    for name in filter(None, request.POST.getlist("tokenizer")[:2]):
        try:
            tok = current_site().tokenizer_named(name)
            panes.append((name, _pane(tok, *encode(tok))))
        except LexelError as error:
            panes.append((name, str(error)))
    return render(request, "panes.html", {"panes": panes})


def _pane(tok: lexel.Tokenizer, ids: Sequence[int], mask: Sequence[int] | None) -> dict[str, Any]:
    """What panes.html shows of one tokenizer's ids."""
    domains: Counter[str] = Counter()
    for id, count in Counter(ids).items():
        domains[tok.domain_of(id)] += count
    shown = zip(ids[:MAX_SHOWN_TOKENS], mask or repeat(0), strict=False)
    return {
        "count": len(ids),
        "n_bytes": len(tok.decode_bytes(ids)),
        "n_masked": None if mask is None else sum(mask),
        "domains": domains.most_common(),
        "tokens": [_token(tok, id) | {"masked": masked} for id, masked in shown],
    }


def _token(tok: lexel.Tokenizer, id: int) -> dict[str, Any]:
    data = tok.id_to_token(id) or b""
    text = "".join(map(_visible, data.decode(errors="backslashreplace")))
    ends_line = bool(_LINE_END.search(data))
    return {"id": id, "text": text, "domain": tok.domain_of(id), "ends_line": ends_line}


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    return _SIGNS.get(character) or character.encode("unicode_escape").decode()
