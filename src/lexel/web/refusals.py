"""Turning every failure into an HTTP status, with a body in OpenAI's error shape."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.core.exceptions import BadRequest, SuspiciousOperation
from django.db import DatabaseError
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.http.multipartparser import MultiPartParserError
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from lexel.assistant import ContextError
from lexel.errors import InputError, LexelError, MissingExtraError

_KINDS = {401: "authentication_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class Refusal(LexelError):
    """A request that the server will not serve."""

    def __init__(
        self, status: int, message: str, *, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _KINDS.get(self.status, usual)
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def response(self) -> JsonResponse:
        return JsonResponse(self.body(), status=self.status, headers=_HEADERS.get(self.status))


def refusal_for(error: BaseException) -> Refusal:
    """What to tell the client. A fault of the server's own goes to the log instead."""
    match error:
        case Refusal():
            return error
        case ContextError():
            return Refusal(400, str(error), code="context_length_exceeded", param="messages")
        case MissingExtraError():
            return Refusal(501, str(error), code="missing_extra")
        case LexelError():
            return Refusal(503 if isinstance(error, OSError) else 400, str(error))
        case Http404():
            return Refusal(404, "this conversation is gone: it has been deleted", code="gone")
        case BadRequest() | MultiPartParserError() | SuspiciousOperation():
            return Refusal(400, f"the form cannot be read: {error}")
        case DatabaseError():
            return Refusal(503, f"cannot use the saved conversations: {error}")
    logging.getLogger(__name__).error("a request failed", exc_info=error)
    return Refusal(500, "the server failed; its log says why")


@contextmanager
def clients_json() -> Iterator[None]:
    """Wrap a call that is given a client's JSON, so that a wrong type gives 400 and not 500."""
    try:
        yield
    except TypeError as error:
        raise InputError(str(error)) from error
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None


def wants_page(accept: str) -> bool:
    return "text/html" in accept


class RefusalMiddleware(MiddlewareMixin):
    """Gives every failure one shape: a page for a browser that navigates, else OpenAI's JSON."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse:
        return _refuse(request, refusal_for(error))

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if response.status_code < 400 or hasattr(response, "explained"):
            return response
        message = f"{response.reason_phrase.lower()}: {request.method} {request.path}"
        refused = _refuse(request, Refusal(response.status_code, message))
        if "Allow" in response:
            refused["Allow"] = response["Allow"]
        return refused


def csrf_failure(request: HttpRequest, reason: str) -> HttpResponse:
    message = "this request did not come from the server's own page; reload it and try again"
    return _refuse(request, Refusal(403, message, code="csrf_failed"))


def _refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    if wants_page(request.headers.get("Accept", "")):
        response = render(request, "refusal.html", {"refusal": refusal}, status=refusal.status)
    else:
        response = refusal.response()
    response.explained = True
    return response
