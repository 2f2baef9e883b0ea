"""Server-sent events."""

import re
from collections.abc import AsyncIterator

from django.http import StreamingHttpResponse

_LINE_END = re.compile(r"\r\n?|\n")


def event(data: str, name: str | None = None) -> str:
    heading = f"event: {name}\n" if name else ""
    return heading + "".join(f"data: {line}\n" for line in _LINE_END.split(data)) + "\n"


def event_stream(events: AsyncIterator[str]) -> StreamingHttpResponse:
    headers = {"X-Accel-Buffering": "no"}  # otherwise nginx holds the events back
    return StreamingHttpResponse(events, content_type="text/event-stream", headers=headers)
