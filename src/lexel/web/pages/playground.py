"""The playground: a text or a conversation as the tokens of one or two tokenizers."""

import re
import zlib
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
from lexel._support.text_decoding import decode_record
from lexel.corpus.read.conversations import conversations_in
from lexel.errors import InputError, LexelError
from lexel.web.models import Conversation
from lexel.web.pages.replies import history
from lexel.web.refusals import clients_json
from lexel.web.request_limits import MAX_BODY_BYTES, MAX_SHOWN_TOKENS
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
    plain, special = "plain" in request.GET, "special" in request.GET
    return _pane(
        request,
        lambda tok, typed: (tok.encode(typed, plain=plain, add_special_tokens=special), None),
    )


@require_http_methods(["GET", "HEAD", "POST"])
def conversation(request: HttpRequest, id: UUID | None = None) -> HttpResponse:
    if request.method != "POST":
        if id is None:
            return _page(request, "conversation", _MESSAGES)
        saved = get_object_or_404(Conversation, id=id)
        model = current_site().model
        messages = [one for _, one in history(saved.exchanges.all(), model.chat if model else None)]
        return _page(request, "conversation", messages, saved.mode, is_saved=True)

    def encode(tok: lexel.Tokenizer, typed: str) -> Encoded:
        (_, record), *others = conversations_in(typed, "conversation")
        if others:
            raise InputError(f"there are {len(others) + 1:,} conversations here; write only one")
        # The form's switches apply only where the conversation's own options leave room.
        if "opened" in request.GET and not record.continue_final_message:
            record = replace(record, add_generation_prompt=True)
        chat, thinking = current_site().chat_of(tok), _THINKING.get(request.GET.get("thinking"))
        with clients_json():
            prompt = record.encode(chat, thinking=thinking)
        return prompt.ids, prompt.assistant_mask

    return _pane(request, encode)


def _page(
    request: HttpRequest, view: str, sample: object, thinking: str = "", is_saved: bool = False
) -> HttpResponse:
    context = {"view": view, "sample": sample, "thinking": thinking, "site": current_site()}
    # A saved conversation may have gone on, so what was typed over it is kept by its content.
    key = f"{request.path} {zlib.crc32(ascii(sample).encode())}" if is_saved else request.path
    return render(request, "playground.html", context | {"key": key, "limit": MAX_BODY_BYTES})


def _pane(request: HttpRequest, encode: Callable[[lexel.Tokenizer, str], Encoded]) -> HttpResponse:
    """The body is the bare text, since a form would change its size and its line ends."""
    try:
        tok = current_site().tokenizer_named(request.GET.get("tokenizer", ""))
        pane: object = _facts(tok, *encode(tok, decode_record(request.body)))
    except LexelError as error:
        pane = str(error)
    return render(request, "pane.html", {"pane": pane})


def _facts(tok: lexel.Tokenizer, ids: Sequence[int], mask: Sequence[int] | None) -> dict[str, Any]:
    """What pane.html shows of one tokenizer's ids."""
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
