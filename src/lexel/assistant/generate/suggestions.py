"""Asking a model what the user might ask next, and reading its answer."""

import re

COUNT = 3
MAX_TOKENS = 96
REQUEST = (
    f"Suggest {COUNT} short follow-up questions that I could ask you next about this. "
    "Write only the questions, as a numbered list."
)
ANSWER_START = "1."  # forced, so that even a small model skips the preamble

_QUESTION = re.compile(r"[^?？]{4,200}[?？]")
_NUMBER = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+")


def questions(text: str, asked: str) -> list[str]:
    """The distinct questions that start lines of `text`, without the one just `asked`."""
    found: dict[str, str] = {}
    for line in text.splitlines():
        bare = _NUMBER.sub("", line).replace("**", "").lstrip(' "“')
        if match := _QUESTION.match(bare):
            found.setdefault(match[0].casefold(), match[0])
    found.pop(asked.strip().casefold(), None)
    return list(found.values())[:COUNT]
