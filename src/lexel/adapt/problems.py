"""Questions whose answers can be checked: read from files such as GSM8K's, or made-up sums."""

import random
import re
from dataclasses import dataclass
from functools import partial

from lexel.adapt.recipe import Problems
from lexel.chat.shapes import Record
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.records import string_of
from lexel.corpus.read.scanning import scan
from lexel.errors import InputError
from lexel.tags import DCOT_TAGS
from lexel.train.recipe_file import Files

_FACTS, _STEPS, _ = DCOT_TAGS
_CALCULATOR_NOTE = re.compile(r"<<[^<>]*>>")
_HELD_OUT = 0.2


@dataclass(frozen=True)
class Problem:
    question: str
    answer: str
    working: str = ""

    @property
    def asked(self) -> list[dict[str, str]]:
        return [{"role": "user", "content": self.question}]

    @property
    def solved(self) -> list[dict[str, str]]:
        """The conversation to imitate. Untagged working is tagged as one fact, then steps."""
        working = self.working
        if not any(tag in working for tag in DCOT_TAGS):
            first, _, rest = working.partition("\n")
            working = _FACTS + first + (rest and _STEPS + rest)
        reply = f"{working}<answer>{self.answer}</answer>"
        return [*self.asked, {"role": "assistant", "content": reply}]


@dataclass(frozen=True)
class ProblemSet:
    settings: Problems
    train: list[Problem]
    test: list[Problem]  # those that Gate 1 asks


def read_problems(settings: Problems) -> ProblemSet:
    if settings.sums:
        train, test = _sums(settings.sums)
    else:
        train, test = _read(settings.train, settings), _read(settings.test, settings)
    test = test[: settings.questions]
    asked = {problem.question for problem in test}
    return ProblemSet(settings, [one for one in train if one.question not in asked], test)


def _sums(largest: int) -> tuple[list[Problem], list[Problem]]:
    """Sums and differences of two numbers. A pair held out for the test is in no other sum."""
    pairs = [(a, b) for a in range(largest + 1) for b in range(a + 1)]
    random.Random(0).shuffle(pairs)

    def problems(some: list[tuple[int, int]]) -> list[Problem]:
        return [
            Problem(f"What is {term}?", str(value), f"{term} = {value}")
            for a, b in some
            for term, value in {
                f"{a} + {b}": a + b,
                f"{b} + {a}": a + b,
                f"{a} - {b}": a - b,
            }.items()
        ]

    held = round(len(pairs) * _HELD_OUT)
    return problems(pairs[held:]), problems(pairs[:held])


def _read(files: Files, settings: Problems) -> list[Problem]:
    if not files:
        return []
    sources = find_sources(files)
    for source in sources:
        if not source.has_fields:
            raise InputError(f"{source.name}: problems must be records, not plain text")
    units = scan(list, sources, field=partial(_problem_of, settings))
    problems = [problem for unit in units for problem in unit.result]
    if not problems:
        raise InputError(f"{sources[0].name}: there is no problem in it")
    return problems


def _problem_of(settings: Problems, record: Record) -> Problem:
    """An answer is bare, or follows its working and "####" as in GSM8K."""

    def text(key: str) -> str:
        name = getattr(settings, key)
        if type(record.get(name)) in (int, float):
            return str(record[name])
        if name not in record:
            raise InputError(f'no field "{name}"; name the right one as {key} in the recipe')
        return string_of(record, name).decode()

    question = text("question_field").strip()
    working, _, answer = text("answer_field").rpartition("####")
    if not question or not answer.strip():
        raise InputError("the question or the answer is empty")
    lines = _CALCULATOR_NOTE.sub("", working).strip().splitlines()
    return Problem(question, answer.strip(), "\n".join(lines))
