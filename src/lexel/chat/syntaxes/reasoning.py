"""How a reply sets its reasoning apart."""

from typing import NamedTuple


class ReasoningSyntax(NamedTuple):
    """Reasoning that stands between two tags, such as `<think>` and `</think>`."""

    opening: str  # empty where a reply starts with its reasoning, if it has any
    closing: str

    def write(self, reasoning: str, answer: str, *, is_open: bool) -> str:
        """A reply's text. `is_open` says that the opening tag has been written already."""
        start = "" if is_open else f"{self.opening}\n"
        reasoning = reasoning.strip("\n")
        return f"{start}{reasoning}\n{self.closing}\n{answer}"

    def read(self, reply: str) -> tuple[str, str]:
        """The reasoning and the answer, cut at the last closing tag as templates cut them."""
        reasoning, _, answer = reply.rpartition(self.closing)
        return reasoning.strip().removeprefix(self.opening).strip(), answer

    def is_open_after(self, text: str) -> bool:
        return bool(self.opening) and text.rfind(self.opening) > text.rfind(self.closing)


# Assumed where a template shows no other, and looked for in the source of one that shows none.
USUAL_REASONING = [
    ReasoningSyntax("<think>", "</think>"),
    ReasoningSyntax("[THINK]", "[/THINK]"),
    ReasoningSyntax("<seed:think>", "</seed:think>"),
]
