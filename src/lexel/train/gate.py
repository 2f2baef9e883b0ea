"""Gate 0: what a vocabulary must do before a model is trained on it."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

from lexel.errors import LexelError
from lexel.tags import CHAIN_TAGS, DCOT_TAGS, check_dcot_tags, skill_tags
from lexel.tokenizer import Tokenizer, load
from lexel.train.gate_cases import BADLY_TAGGED, OPERATORS_IN_USE, ROUND_TRIPS, WELL_TAGGED
from lexel.train.recipe import INTEGER_COUNT, OPERATORS

MAX_LOAD_MS = 50
_LOADS = 5  # only the fastest counts, so that a busy machine does not fail a sound vocabulary

_Result = tuple[bool, str]  # `passed` and `detail`


@dataclass(frozen=True)
class Check:
    """The result of one of the checks of `run_gate`."""

    name: str
    passed: bool
    detail: str  # what was measured, or the first things that failed


def run_gate(source: str | os.PathLike[str] = "lexel-52k") -> list[Check]:
    """Gate 0's checks on whatever `lexel.load(source)` gives."""
    tok = load(source)
    checks: dict[str, Callable[[], _Result]] = {
        f"loads in under {MAX_LOAD_MS} ms": partial(_loads_quickly, source),
        "tags are single tokens": partial(_tags_are_whole, tok),
        "integers are single tokens": partial(_are_whole, tok, map(str, range(INTEGER_COUNT))),
        "operators are atomic": partial(_operators_are_atomic, tok),
        "domain cases round-trip": partial(_round_trips, tok),
        "D-CoT check accepts and rejects": partial(_judges_tags, tok),
        "exported files give the same ids": partial(_exports_alike, tok),
    }
    results = []
    for name, check in checks.items():
        try:
            results.append(Check(name, *check()))
        except LexelError as error:
            results.append(Check(name, False, str(error)))
    return results


def _verdict(failures: list[str], count: int) -> _Result:
    if not failures:
        return True, f"all {count:,}"
    more = ", ..." if len(failures) > 3 else ""
    return False, f"{len(failures):,} of {count:,} fail: {', '.join(failures[:3])}{more}"


def _ids(tok: Tokenizer, text: str) -> list[int]:
    return tok.encode(text, add_special_tokens=False)


def _loads_quickly(source: str | os.PathLike[str]) -> _Result:
    times = []
    for _ in range(_LOADS):
        start = time.perf_counter()
        load(source).encode("Hello")
        times.append(1000 * (time.perf_counter() - start))
    return min(times) < MAX_LOAD_MS, f"{min(times):.1f} ms"


def _is_whole(tok: Tokenizer, text: str) -> bool:
    return [tok.id_to_token(id) for id in _ids(tok, text)] == [text.encode()]


def _are_whole(tok: Tokenizer, texts: Iterable[str]) -> _Result:
    texts = list(texts)
    return _verdict([text for text in texts if not _is_whole(tok, text)], len(texts))


def _tags_are_whole(tok: Tokenizer) -> _Result:
    own = [marker for marker in tok.markers if marker.startswith(("<|skill:", "<|chain:"))]
    return _are_whole(tok, dict.fromkeys([*DCOT_TAGS, *skill_tags(), *CHAIN_TAGS, *own]))


def _operators_are_atomic(tok: Tokenizer) -> _Result:
    def is_cut(code: str) -> bool:
        ends = set(accumulate(len(tok.id_to_token(id) or b"") for id in _ids(tok, code)))
        found = re.finditer("|".join(map(re.escape, OPERATORS)), code)
        return any(ends.intersection(range(match.start() + 1, match.end())) for match in found)

    failures = [operator for operator in OPERATORS if not _is_whole(tok, operator)]
    failures += filter(is_cut, OPERATORS_IN_USE)
    return _verdict(failures, len(OPERATORS) + len(OPERATORS_IN_USE))


def _round_trips(tok: Tokenizer) -> _Result:
    failures = [name for name, text in ROUND_TRIPS.items() if tok.decode(_ids(tok, text)) != text]
    return _verdict(failures, len(ROUND_TRIPS))


def _judges_tags(tok: Tokenizer) -> _Result:
    def is_accepted(text: str) -> bool:
        return bool(check_dcot_tags(tok.decode(_ids(tok, text)), tokenizer=tok))

    failures = [f"rejects {text:.30}" for text in WELL_TAGGED if not is_accepted(text)]
    failures += [f"accepts {text:.30}" for text in BADLY_TAGGED if is_accepted(text)]
    return _verdict(failures, len(WELL_TAGGED) + len(BADLY_TAGGED))


def _exports_alike(tok: Tokenizer) -> _Result:
    every_token = b"".join(tok.vocabulary()).decode(errors="ignore")
    texts = [*ROUND_TRIPS.values(), *OPERATORS_IN_USE, every_token]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tok.save_pretrained(folder)
        readers: dict[str, Callable[[str], list[int]]] = {
            name: load(Path(folder, name)).encode for name in ("tokenizer.bin", "tokenizer.json")
        }
        if find_spec("tokenizers"):
            from tokenizers import Tokenizer as Reference

            reference = Reference.from_file(os.path.join(folder, "tokenizer.json"))
            readers["the tokenizers library"] = lambda text: reference.encode(text).ids
    expected = list(map(tok.encode, texts))
    failures = [name for name, encode in readers.items() if list(map(encode, texts)) != expected]
    return _verdict(failures, len(readers)) if failures else (True, ", ".join(readers))
