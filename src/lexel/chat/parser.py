"""The assistant's old view of a `ReplyFormat`, until it uses `reply_format_of`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Syntax:
    whole: Any
    think_tags: tuple[str, str]
    thinking: bool
    expects_code: bool
    parameters: Any
    styles: Any = True
    foreign: Any = None

    def reply_format(self) -> Any:
        return self.whole if self.styles else self.whole.without_calls()
