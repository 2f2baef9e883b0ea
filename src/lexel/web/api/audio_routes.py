"""/v1/audio/transcriptions and /v1/audio/speech, in OpenAI's shapes."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from django.http import HttpRequest, HttpResponse
from ninja import File, Form, Router, UploadedFile
from pydantic import Field

from lexel.assistant.voice.speech import transcript_of
from lexel.web.api.request_bodies import Body, unsupported
from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_SPEECH_CHARACTERS
from lexel.web.site import Voice, current_site

T = TypeVar("T")

router = Router()

_SEGMENT_FIELDS = ["seek", "start", "end", "text", "tokens", "temperature", "avg_logprob"]
_SEGMENT_FIELDS += ["compression_ratio", "no_speech_prob"]
_MEDIA_TYPES = {"mp3": "audio/mpeg", "opus": "audio/ogg"}


class Speech(Body):
    input: Annotated[str, Field(min_length=1, max_length=MAX_SPEECH_CHARACTERS)]
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1.0


@router.post("/v1/audio/transcriptions")
async def transcribe(
    request: HttpRequest,
    file: File[UploadedFile],
    language: Form[str] = "",
    response_format: Form[Literal["json", "text", "verbose_json"]] = "json",
    stream: Form[bool] = False,
) -> Any:
    if stream:
        raise unsupported("stream")
    if "word" in request.POST.getlist("timestamp_granularities[]"):
        raise unsupported("timestamp_granularities", 'ask only for "segment"')
    heard = await _in_turn(
        request,
        lambda voice, cancel: transcript_of(voice.listener, file.read(), language or None, cancel),
    )
    if response_format == "text":
        return HttpResponse(heard.text + "\n", content_type="text/plain; charset=utf-8")
    if response_format == "json":
        return {"text": heard.text}
    segments = [
        {"id": n, **{name: getattr(segment, name) for name in _SEGMENT_FIELDS}}
        for n, segment in enumerate(heard.segments)
    ]
    facts = {"task": "transcribe", "language": heard.language, "duration": heard.duration}
    return facts | {"text": heard.text, "segments": segments}


@router.post("/v1/audio/speech")
async def speak(request: HttpRequest, body: Speech) -> HttpResponse:
    body.refuse_unless_neutral({"stream_format": "audio"})
    format = body.response_format
    sound = await _in_turn(
        request,
        lambda voice, cancel: voice.speaker.speak(
            body.input, speed=body.speed, format=format, cancel=cancel
        ),
    )
    return HttpResponse(sound, content_type=_MEDIA_TYPES.get(format, f"audio/{format}"))


async def _in_turn(request: HttpRequest, work: Callable[[Voice, threading.Event], T]) -> T:
    """The result of `work`, once the requests before it in the speech queue are done."""
    voice = current_site().voice
    job = voice.model_thread.start(request, lambda stop: [work(voice, stop)])
    results = await job.results()
    if job.stop.is_set():
        raise Refusal(503, "the server is stopping")
    return results[0]
