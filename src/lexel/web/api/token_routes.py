"""/tokenize and /detokenize, in vLLM's shapes."""

from collections import Counter
from typing import Annotated, Any

from django.http import HttpRequest
from ninja import Router
from pydantic import Field, StrictBool, StrictInt

import lexel
from lexel.assistant import Options
from lexel.assistant.chat_model import prompter_of
from lexel.chat.messages import read_history
from lexel.chat.request import read_request
from lexel.errors import InputError
from lexel.tokenizer import runtime_of
from lexel.web.api.completion_routes import PromptFields
from lexel.web.api.request_bodies import Body, Messages
from lexel.web.refusals import Refusal, clients_json
from lexel.web.request_limits import MAX_DECODED_BYTES
from lexel.web.site import current_site

router = Router()


class Tokenize(PromptFields):
    prompt: str | None = None
    messages: Messages | None = None
    add_special_tokens: StrictBool | None = None  # by default, for a prompt but not for messages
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
    if not isinstance(thinking, bool | None):
        raise InputError("enable_thinking must be true or false")
    record = vars(body) | {"chat_template_kwargs": variables}
    if body.add_generation_prompt is None:  # vLLM's default, unlike that of a record in a file
        record["add_generation_prompt"] = not body.continue_final_message
    site = current_site()
    with clients_json():
        asked = read_request(record)
        if site.model and tok is site.tokenizer:
            options = Options(**body.prompt_options(thinking))
            ids = prompter_of(site.model).encode(
                read_history(asked.messages),
                options,
                asked.tools,
                add_generation_prompt=asked.add_generation_prompt,
                continue_final_message=asked.continue_final_message,
                variables=variables,
            )
        else:
            ids = asked.encode(site.chat_of(tok), thinking=thinking).ids
    special = runtime_of(tok).rules.post_processor
    return [*special.prefix, *ids, *special.suffix] if body.add_special_tokens else ids
