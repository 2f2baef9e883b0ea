"""/tokenize and /detokenize, in vLLM's shapes."""

from collections import Counter
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Router
from pydantic import Field, StrictBool, StrictInt

import lexel
from lexel.chat.request import read_request
from lexel.errors import InputError
from lexel.tokenizer import runtime_of
from lexel.web.api.request_bodies import Body, Messages, Tools
from lexel.web.refusals import Refusal, clients_json
from lexel.web.request_limits import MAX_DECODED_BYTES
from lexel.web.site import current_site

router = Router()


class Tokenize(Body):
    prompt: str | None = None
    messages: Messages | None = None
    tools: Tools | None = None
    add_special_tokens: StrictBool | None = None  # by default, for a prompt but not for messages
    add_generation_prompt: StrictBool | None = None
    continue_final_message: StrictBool = False
    chat_template_kwargs: dict[str, Any] | None = None
    return_token_strs: StrictBool | None = False


class Detokenize(Body):
    tokens: Annotated[list[StrictInt], Field(fail_fast=True)]


@router.post("/tokenize")
def tokenize(request: HttpRequest, body: Tokenize) -> dict[str, Any]:
    site, tok = current_site(), _tokenizer(body)
    body.refuse_unless_neutral({"chat_template": None})
    if body.prompt is not None and body.messages is None:
        ids = tok.encode(body.prompt, add_special_tokens=body.add_special_tokens is not False)
    elif body.messages is not None and body.prompt is None:
        ids = _encode_chat(tok, body)
    else:
        raise InputError('give either "prompt" or "messages"')
    window = site.model.context if site.model and tok is site.tokenizer else tok.max_length
    spellings = None
    if body.return_token_strs:  # vLLM gives them as `tokenizer.json` spells them
        spellings = [runtime_of(tok).definition.spellings[id] for id in ids]
    return {"count": len(ids), "max_model_len": window, "tokens": ids, "token_strs": spellings}


@router.post("/detokenize")
def detokenize(request: HttpRequest, body: Detokenize) -> dict[str, str]:
    tok, ids = _tokenizer(body), body.tokens
    # One id can stand for hundreds of bytes, so a small request could ask for a huge answer.
    size = sum(len(tok.id_to_token(id) or b"") * count for id, count in Counter(ids).items())
    if size > MAX_DECODED_BYTES:
        message = f"the text would be longer than the limit of {MAX_DECODED_BYTES:,} bytes"
        raise Refusal(413, message, code="request_too_large", param="tokens")
    return {"prompt": tok.decode(ids)}


def _tokenizer(body: Body) -> lexel.Tokenizer:
    site = current_site()
    return site.tokenizer_named(body.model) if body.model else site.tokenizer


def _encode_chat(tok: lexel.Tokenizer, body: Tokenize) -> list[int]:
    variables = dict(body.chat_template_kwargs or {})
    thinking = variables.pop("enable_thinking", None)  # null leaves the template's own mode
    record = vars(body) | {"chat_template_kwargs": variables}
    if body.add_generation_prompt is None:  # vLLM's default, unlike that of a record in a file
        record["add_generation_prompt"] = not body.continue_final_message
    chat = current_site().chat_of(tok)
    with clients_json():
        ids = read_request(record).encode(chat, thinking=thinking).ids
    special = runtime_of(tok).rules.post_processor
    return [*special.prefix, *ids, *special.suffix] if body.add_special_tokens else ids
