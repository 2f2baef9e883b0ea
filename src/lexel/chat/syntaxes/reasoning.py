"""Reasoning that stands between two tags, such as `<think>` and `</think>`."""

from typing import NamedTuple


class ReasoningSyntax(NamedTuple):
    opening: str
    closing: str

    def write(self, reasoning: str, answer: str, *, is_open: bool) -> str:
        """A reply's text. `is_open` says that the opening tag has been written already."""
        start, reasoning = "" if is_open else f"{self.opening}\n", reasoning.strip("\n")
        return f"{start}{reasoning}\n{self.closing}\n{answer}"

    def read(self, reply: str) -> tuple[str, str]:
        """The reasoning and the answer, cut at the last closing tag as templates cut them."""
        reasoning, _, answer = reply.rpartition(self.closing)
        return reasoning.strip().removeprefix(self.opening).strip(), answer

    def is_open_after(self, text: str) -> bool:
        return text.rfind(self.opening) > text.rfind(self.closing)

    def next_tag(self, *, is_open: bool) -> str:
        """The tag at which a stream leaves the reasoning, or enters it."""
        return self.closing if is_open else self.opening
