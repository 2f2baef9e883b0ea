"""Checking each request's host, origin, API key and size before Django sees it.

This wraps Django rather than being its middleware, because Django takes in a whole body before
any middleware runs.
"""

import hmac
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote

from django.http import HttpResponse, HttpResponseRedirect, parse_cookie
from django.http.request import split_domain_port

from lexel.web.refusals import Refusal, wants_page
from lexel.web.request_limits import MAX_AUDIO_BYTES, MAX_BODY_BYTES

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

ON_END = "lexel.on_end"  # the scope's ExitStack, closed when the request ends or its client leaves

_NEEDS_NO_KEY = ("/health", "/login")
_POLICY = (
    "default-src 'self'; media-src blob:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def pass_cookie(host: str) -> str:
    """Its name has the port, since a browser shares its cookies among all the ports of a host."""
    return f"lexel_pass_{split_domain_port(host)[1]}"


def browser_pass(api_key: str) -> str:
    """The cookie that a browser keeps, so that it never stores the key itself."""
    return hmac.new(api_key.encode(), b"lexel_pass", "sha256").hexdigest()


@dataclass(frozen=True)
class AccessControl:
    application: Application
    api_key: str | None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        path = scope["path"]
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        limit = MAX_AUDIO_BYTES if path == "/v1/audio/transcriptions" else MAX_BODY_BYTES
        try:
            self._check_host(headers)
            _check_origin(scope["method"], headers)
            self._check_key(path, headers)
            _check_size(int(headers.get("content-length", 0)), limit)
            with ExitStack() as scope[ON_END]:
                await self.application(scope, _bounded(receive, limit), send_with_headers)
        except Refusal as refusal:
            sign_in = refusal.status == 401 and wants_page(headers.get("accept", ""))
            response = (
                HttpResponseRedirect(f"/login?next={quote(path)}")
                if sign_in
                else refusal.response()
            )
            await _send_whole(response, send_with_headers)

    def _check_host(self, headers: Mapping[str, str]) -> None:
        # Against DNS rebinding, where a site points its own name here. A key stops that too.
        name, _ = split_domain_port(headers.get("host", ""))
        if self.api_key is None and not is_loopback(name):
            message = "without an API key the server answers only to localhost and 127.0.0.1"
            raise Refusal(403, message, code="host_not_allowed")

    def _check_key(self, path: str, headers: Mapping[str, str]) -> None:
        if self.api_key is None or path in _NEEDS_NO_KEY or path.startswith("/static/"):
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and same_secret(token.strip(), self.api_key):
            return
        cookie = parse_cookie(headers.get("cookie", "")).get(
            pass_cookie(headers.get("host", "")), ""
        )
        if not same_secret(cookie, browser_pass(self.api_key)):
            message = 'the API key is missing or wrong; send "Authorization: Bearer KEY"'
            raise Refusal(401, message, code="invalid_api_key")


def _check_origin(method: str, headers: Mapping[str, str]) -> None:
    """Refuse what a browser sends on behalf of another site, unless it follows a link."""
    if method == "GET" and headers.get("sec-fetch-dest") == "document":
        return
    origin = headers.get("origin")
    foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise Refusal(403, "other sites may not call this server", code="origin_not_allowed")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"the request is larger than the limit of {limit:,} bytes"
        raise Refusal(413, message, code="request_too_large")


def _bounded(receive: Receive, limit: int) -> Receive:
    """A body sent in chunks declares no length, so count it as it comes."""
    size = 0

    async def receive_counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        _check_size(size, limit)
        return message

    return receive_counted


async def _send_whole(response: HttpResponse, send: Send) -> None:
    response["Content-Length"] = len(response.content)
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.content})
