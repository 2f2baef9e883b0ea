"""Judging a reply: its answer by Math-Verify, and its tags by `check_dcot_tags`."""

import logging
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import math_verify

import lexel
from lexel.tags import check_dcot_tags

_ANSWER = re.compile(r"<answer>(.*?)</answer>", re.DOTALL)
# Arithmetic that is still to be done, such as 5 + 3.
_OPERATION = re.compile(r"[\d)}][\s$]*([-+*^!(×·÷−]|\\(times|cdot|div|left))|\\(sqrt|binom)")
# A fraction, or "3 4", which SymPy reads as a mixed number and adds up.
_NOT_WHOLE = re.compile(r"/|\\[dt]?frac|\d\s+(?!\d{3}\b)\d")
_SECONDS = 5  # SymPy's time limit, since a reply such as 9^{9^{9^9}} would take for ever

# A reply that cannot be parsed is simply wrong, so hide Math-Verify's warnings about it.
logging.getLogger("math_verify").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Verdict:
    text: str
    right: bool
    well_tagged: bool
    finished: bool  # whether the model ended it, and not the limit on its length


def judge(ids: Sequence[int], answer: str, tokenizer: "lexel.Tokenizer") -> Verdict:
    """Judge a reply's ids against the right `answer`. Only the final stop id is left out."""
    finished = bool(ids) and ids[-1] in tokenizer.stop_ids
    text = tokenizer.decode(ids[:-1] if finished else ids)
    well_tagged = bool(check_dcot_tags(text, tokenizer=tokenizer))
    return Verdict(text, is_right(text, answer), well_tagged, finished)


def is_right(reply: str, answer: str) -> bool:
    """Whether the reply's <answer> block, or else the last result in its text, equals `answer`."""
    reply = reply.rpartition("</think>")[2]
    if reply.count("<answer>") > 1:  # otherwise guessing several would pay
        return False
    given = _ANSWER.search(reply)
    if given and given[1].strip() == answer:
        return True
    # Math-Verify keeps time with a signal, which only the main thread can have.
    seconds = _SECONDS if threading.current_thread() is threading.main_thread() else None

    def parsed(text: str) -> Any:
        return math_verify.parse(text, parsing_timeout=seconds)

    found = parsed(rf"\boxed{{{given[1]}}}" if given else reply)
    wanted = parsed(rf"\boxed{{{answer}}}")
    if not found or not wanted or _is_unworked(found[-1], wanted[0]):
        return False
    return bool(math_verify.verify(wanted, found, timeout_seconds=seconds))


def _is_unworked(written: object, wanted: Any) -> bool:
    """SymPy finds 5 + 3 equal to 8, which would reward repeating the question."""
    result = str(written).rpartition("=")[2]
    if getattr(wanted, "is_Integer", False) and _NOT_WHOLE.search(result):
        return True
    return getattr(wanted, "is_Number", False) and bool(_OPERATION.search(result))
