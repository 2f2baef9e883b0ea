"""What a model sends back."""

from dataclasses import dataclass
from typing import Any, Literal

from lexel.errors import InputError

Message = dict[str, Any]
FinishReason = Literal["stop", "length", "tool_calls", "cancelled"]


class ContextError(InputError):
    """A prompt leaves no room for a reply in the model's context window."""


def check_room(prompt_tokens: int, context: int) -> None:
    """Clients know the error by OpenAI's first words."""
    if prompt_tokens >= context:
        raise ContextError(
            f"This model's maximum context length is {context} tokens. The prompt has "
            f"{prompt_tokens} tokens, which leaves no room for a reply in a context window of "
            f"{context:,}"
        )


@dataclass(frozen=True)
class Logprob:
    """A token, and the log of the probability that the model gave it, before any setting."""

    token: bytes
    logprob: float
    top: tuple["Logprob", ...] = ()  # the likeliest tokens in its place


@dataclass(frozen=True)
class Delta:
    """The next piece of the answer ("text") or of the reasoning."""

    kind: Literal["text", "reasoning"]
    text: str
    logprobs: tuple[Logprob, ...] = ()  # of the answer's tokens, if `Options.logprobs` is set


@dataclass(frozen=True, kw_only=True)
class Reply:
    """The last event of a stream."""

    # In OpenAI's shape: "role", "content" (None if it only calls tools) and, where there are any,
    # "reasoning_content" and "tool_calls" (each with an id, and its arguments as JSON text).
    message: Message
    finish_reason: FinishReason
    thinking: bool  # the mode that was used
    prompt_tokens: int
    cached_tokens: int  # of the prompt, found in the KV cache
    completion_tokens: int
    reasoning_tokens: int  # of the completion
    dropped_tokens: int  # of the oldest turns, left out to fit the window
    logprobs: tuple[Logprob, ...] = ()  # those of all its deltas

    @property
    def text(self) -> str:
        """The answer alone, without reasoning or tool calls."""
        return self.message["content"] or ""
