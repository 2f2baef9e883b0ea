"""What the routes' request bodies have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_MESSAGES, MAX_TOOLS

Messages = Annotated[list[dict[str, Any]], Field(min_length=1, max_length=MAX_MESSAGES)]
Tools = Annotated[list[dict[str, Any]], Field(max_length=MAX_TOOLS)]


def unsupported(param: str, cure: str = "leave it out") -> Refusal:
    message = f"{param} is not supported; {cure}"
    return Refusal(400, message, code="unsupported_parameter", param=param)


class Body(BaseModel, extra="allow"):
    """Fields that change no result, such as `user`, are accepted and ignored."""

    model: str | None = None

    def refuse_unless_neutral(self, neutral: dict[str, object]) -> None:
        """Refuse each unsupported field, unless it has its `neutral` value, which does nothing."""
        for name, value in (self.model_extra or {}).items():
            if name in neutral and value not in (None, neutral[name]):
                raise unsupported(name)
