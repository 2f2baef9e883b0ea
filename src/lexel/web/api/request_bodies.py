"""What the routes' request bodies have in common."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from lexel.chat.messages import TEXT_PARTS
from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_MESSAGES, MAX_TOOLS


def _with_parts_joined(message: dict[str, Any]) -> dict[str, Any]:
    """As in vLLM, each text part gets a line of its own, so that two never run together."""
    if not isinstance(parts := message.get("content"), list) or not parts:
        return message
    texts = [
        part.get("text")
        if isinstance(part, dict) and part.get("type", "text") in TEXT_PARTS
        else part
        for part in parts
    ]
    is_text = all(isinstance(text, str) for text in texts)
    return message | {"content": "\n".join(map(str, texts))} if is_text else message


Message = Annotated[dict[str, Any], AfterValidator(_with_parts_joined)]
Messages = Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES)]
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
