"""Questions whose answers can be checked: read from files such as GSM8K's, or made-up sums."""

import random
import re
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from lexel.adapt.recipe import Problems
from lexel.chat.shapes import Record
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.records import string_of
from lexel.corpus.read.scanning import scan
from lexel.errors import InputError
from lexel.runs.recipe_file import Files
from lexel.tags import DCOT_TAGS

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
    validation: list[Problem] = field(default_factory=list)  # those that choose the best model


def read_problems(settings: Problems) -> ProblemSet:
    if settings.sums:
        groups = _sums(0, settings.sums)
        held = round(len(groups) * _HELD_OUT)
        groups, test = groups[held:], list(chain(*groups[:held]))
        train = list(chain(*groups, *_sums(settings.sums + 1, settings.train_sums)))
    else:
        same: dict[str, list[Problem]] = {}
        train, test = _read(settings.train, settings), _read(settings.test, settings)
        for problem in train:
            same.setdefault(problem.question, []).append(problem)
        groups = list(same.values())
    test = test[: settings.questions]
    asked = {problem.question for problem in test}
    groups = [group for group in groups if group[0].question not in asked]

    # A group goes whole to one side, or training would give the answer away.
    validation: list[Problem] = []
    for group in random.Random(0).sample(groups, int(len(groups) * _HELD_OUT)):
        if len(validation) + len(group) <= settings.validation:
            validation += group
    asked |= {problem.question for problem in validation}
    train = [problem for problem in train if problem.question not in asked]
    return ProblemSet(settings, train, test, validation)


def _sums(least: int, largest: int) -> list[list[Problem]]:
    """For each pair whose larger number is in the range, in random order: three problems."""
    pairs = [(a, b) for a in range(least, largest + 1) for b in range(a + 1)]
    random.Random(0).shuffle(pairs)
    terms = ({f"{a} + {b}": a + b, f"{b} + {a}": a + b, f"{a} - {b}": a - b} for a, b in pairs)
    return [
        [Problem(f"What is {term}?", str(n), f"{term} = {n}") for term, n in some.items()]
        for some in terms
    ]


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
