"""The HTTP API: OpenAI's routes for chat and audio, and vLLM's for tokens."""

from json import JSONDecodeError
from typing import Any, NoReturn

from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError

from lexel.web.api import audio_routes, completion_routes, text_completion_routes, token_routes
from lexel.web.refusals import Refusal
from lexel.web.site import current_site

api = NinjaAPI(openapi_url=None, docs_url=None)  # its page of docs would load from a CDN
for module in (completion_routes, text_completion_routes, audio_routes, token_routes):
    api.add_router("", module.router)


@api.api_operation(["GET", "HEAD"], "/health")
async def health(request: HttpRequest) -> dict[str, Any]:
    return {"status": "ok", "requests": current_site().model_thread.queue.load}


@api.exception_handler(ValidationError)
def _refuse_field(request: HttpRequest, error: ValidationError) -> NoReturn:
    first = error.errors[0]
    # A location looks like ("body", the view's argument, "messages", 0) or ("form", "language").
    source, *place = first["loc"]
    param = ".".join(map(str, place[1:] if source == "body" else place[-1:])) or None
    problem = first["msg"][0].lower() + first["msg"][1:]
    message = f"{param}: {problem}" if param else "the body must be a JSON object"
    raise Refusal(400, message, param=param)


@api.exception_handler(HttpError)
def _refuse_body(request: HttpRequest, error: HttpError) -> NoReturn:
    detail = f" ({error.__cause__})" if isinstance(error.__cause__, JSONDecodeError) else ""
    raise Refusal(error.status_code, f"the body is not valid JSON{detail}")
