"""What to train, as a TOML file says it. A mistake is named by its key."""

import glob
import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from lexel._files import read_text
from lexel.corpus.sources import KINDS
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError
from lexel.tags import AGENTS, CHAIN_TAGS, DCOT_TAGS, skill_tags

VERSION = 1
MAX_RECIPE_BYTES = 1 << 20
MAX_PHRASES = 20_000
INTEGER_COUNT = 10_000

DOMAINS = ("english", "math", "code", "debug", "finance")
OPERATORS = ("->", "=>", "::", "..=", "||", "&&")
_BLOCKS = ("think", "answer", "tool_call", "tool_response", "code")
BUILT_IN_SPECIALS = (
    *("<|pad|>", "<|bos|>", "<|eos|>", "<|im_start|>", "<|im_end|>"),
    *(f"<{slash}{block}>" for block in _BLOCKS for slash in ("", "/")),
    *DCOT_TAGS,
    *(f"<|agent:{agent}|>" for agent in AGENTS),
    *CHAIN_TAGS,
    *skill_tags(),
    *("<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"),
)
BUDGETS = {"special": 256, "english": 32_000, "math": 500, "code": 6_400, "debug": 600}
BUDGETS |= {"finance": 500, "fgram": 1_488}

_NAME = r"[a-z][a-z0-9_-]{0,39}"
_SPECIAL = r"(?=.*[A-Za-z])(<[!-;=?-~]{1,62}>|\[[!-Z^-~]{1,62}\])"
_OPERATOR = r"[!-&(-/:-@\[-`{-~]{2,8}"  # no apostrophe, which could start a contraction


@dataclass(frozen=True)
class Corpus:
    domain: str
    files: tuple[str, ...]
    weight: float = 1.0  # its importance beside the other corpora, whatever their sizes
    field: str = "text"
    source_field: str | None = None  # the field that says where a document came from
    read_as: str | None = None
    place: str = ""  # where a recipe names it, for messages


@dataclass(frozen=True)
class Morphemes:
    strength: float = 5.0  # what crossing a boundary costs a merge; a use inside a morpheme gains 1
    exempt: int = 8_000  # how many English tokens are whole words, whatever their morphemes
    words: int = 80_000  # how many of the commonest words Morfessor segments


@dataclass(frozen=True)
class Recipe:
    corpora: tuple[Corpus, ...]
    budgets: Mapping[str, int] = field(default_factory=lambda: BUDGETS)
    morphemes: Morphemes = Morphemes()
    skills: tuple[str, ...] = AGENTS
    special_tokens: tuple[str, ...] = ()  # after the built-in ones
    operators: tuple[str, ...] = OPERATORS

    @property
    def named_specials(self) -> list[str]:
        more_skills = skill_tags(tuple(skill for skill in self.skills if skill not in AGENTS))
        return [*BUILT_IN_SPECIALS, *more_skills, *self.special_tokens]


def recipe_for(corpus: Corpus, plain: bool) -> Recipe:
    """52,000 entries from one corpus: the English range takes the other domains' budgets."""
    spare = [*DOMAINS[1:], *["fgram"] * plain]
    budgets = BUDGETS | dict.fromkeys(spare, 0)
    budgets["english"] += sum(BUDGETS[name] for name in spare)
    return Recipe((corpus,), budgets, Morphemes(0, 0) if plain else Morphemes())


def read_recipe(path: Path) -> Recipe:
    text = read_text(path, MAX_RECIPE_BYTES)
    try:
        document = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormatError(f"{path}: not valid TOML ({error})") from None
    keys = ("version", "skills", "special_tokens", "operators", "budget", "morphemes", "corpus")
    top = _Table(document, f"{path}: ", keys)
    if top.integer("version", VERSION) != VERSION:
        top.refuse("version", f"this Lexel reads recipes of version {VERSION}")
    corpora = tuple(_corpus(table, path.parent) for table in top.tables("corpus", _CORPUS_KEYS))
    budgets = _budgets(top, {corpus.domain for corpus in corpora})
    recipe = Recipe(
        corpora,
        budgets,
        _morphemes(top.table("morphemes", ("strength", "exempt", "words")), budgets["english"]),
        top.texts("skills", AGENTS, _NAME, "a name in lower case"),
        top.texts("special_tokens", (), _SPECIAL, "an ASCII tag such as <|name|>"),
        top.texts("operators", OPERATORS, _OPERATOR, "2 to 8 ASCII punctuation marks"),
    )
    if not set(AGENTS) <= set(recipe.skills):
        top.refuse("skills", f"must include {', '.join(AGENTS)}")
    named = recipe.named_specials
    for token in recipe.special_tokens:
        if named.count(token) > 1 or token.startswith("<|reserved:"):
            top.refuse("special_tokens", f"{token} is built in")
    if len(named) > budgets["special"]:
        top.refuse("budget.special", f"too small for the {len(named)} named special tokens")
    return recipe


_CORPUS_KEYS = ("domain", "files", "weight", "field", "source_field", "read_as")


def _corpus(table: "_Table", folder: Path) -> Corpus:
    if (domain := table.text("domain")) not in DOMAINS:
        table.refuse("domain", f"must be one of {', '.join(DOMAINS)}")
    if not (files := table.texts("files", (), r"[^\0]+", "a file, folder, glob or URL")):
        table.refuse("files", "name at least one file, folder, glob or URL")
    if (read_as := table.text("read_as")) not in (None, *KINDS):
        table.refuse("read_as", f"must be one of {', '.join(KINDS)}")
    return Corpus(
        domain,
        tuple(_beside(folder, name) for name in files),
        table.number("weight", 1, 0.001, 1000),
        table.text("field") or "text",
        table.text("source_field"),
        read_as,
        table.place,
    )


def _beside(folder: Path, name: str) -> str:
    if "://" in name:
        return name
    path = folder / os.path.expanduser(name)
    is_glob = not os.path.lexists(path)  # then the folder's own name must not be read as one
    return str(Path(glob.escape(str(folder)), os.path.expanduser(name)) if is_glob else path)


def _budgets(top: "_Table", domains: set[str]) -> dict[str, int]:
    if "english" not in domains:
        top.refuse("corpus", 'needs a [[corpus]] with domain = "english"')
    table = top.table("budget", tuple(BUDGETS))
    absent = [domain for domain in DOMAINS if domain not in domains]
    defaults = BUDGETS | dict.fromkeys(absent, 0)
    budgets = {name: table.integer(name, default) for name, default in defaults.items()}
    for domain in filter(budgets.get, absent):
        table.refuse(domain, f'no [[corpus]] has domain = "{domain}"')
    if budgets["fgram"] > MAX_PHRASES:
        table.refuse("fgram", f"past the limit of {MAX_PHRASES:,}")
    if 256 + INTEGER_COUNT + sum(budgets.values()) > MAX_VOCAB_SIZE:
        top.refuse("budget", f"past the limit of {MAX_VOCAB_SIZE:,} ids in all")
    return budgets


def _morphemes(table: "_Table", english: int) -> Morphemes:
    default = Morphemes()
    exempt = table.integer("exempt", english * default.exempt // BUDGETS["english"])
    if exempt > english:
        table.refuse("exempt", f"more than budget.english, which is {english:,}")
    strength = table.number("strength", default.strength, 0, 100)
    return Morphemes(strength, exempt, table.integer("words", default.words))


class _Table:
    """A TOML table that knows where it stands."""

    def __init__(self, values: Mapping[str, Any], place: str, keys: tuple[str, ...]) -> None:
        self._values, self.place = values, place
        for key in values:
            if key not in keys:
                self.refuse(key[:60], f"no such key; the keys here are {', '.join(keys)}")

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise FormatError(f"{self.place}{key}: {problem}")

    def table(self, key: str, keys: tuple[str, ...]) -> "_Table":
        if not isinstance(values := self._values.get(key, {}), dict):
            self.refuse(key, f"must be a table, written [{key}]")
        return _Table(values, f"{self.place}{key}.", keys)

    def tables(self, key: str, keys: tuple[str, ...]) -> list["_Table"]:
        values = self._values.get(key, [])
        if not isinstance(values, list) or not all(isinstance(one, dict) for one in values):
            self.refuse(key, f"must be tables, each written [[{key}]]")
        return [_Table(one, f"{self.place}{key}[{n}].", keys) for n, one in enumerate(values, 1)]

    def integer(self, key: str, default: int) -> int:
        value = self._values.get(key, default)
        if type(value) is not int or not 0 <= value <= MAX_VOCAB_SIZE:
            self.refuse(key, f"must be a whole number from 0 to {MAX_VOCAB_SIZE:,}")
        return value

    def number(self, key: str, default: float, least: float, most: float) -> float:
        value = self._values.get(key, default)
        if type(value) not in (int, float) or not least <= value <= most:
            self.refuse(key, f"must be a number from {least} to {most}")
        return float(value)

    def text(self, key: str) -> str | None:
        value = self._values.get(key)
        if value == "" or not isinstance(value, str | None):
            self.refuse(key, "must be text in quotes")
        return value

    def texts(self, key: str, default: tuple[str, ...], form: str, wanted: str) -> tuple[str, ...]:
        values = self._values.get(key, default)
        values = values if isinstance(values, list | tuple) else [values]
        seen = set()
        for value in values:
            if not isinstance(value, str) or not re.fullmatch(form, value):
                self.refuse(key, f"{json.dumps(value, default=str)[:80]} is not {wanted}")
            if value in seen:
                self.refuse(key, f'"{value[:80]}" is there twice')
            seen.add(value)
        return tuple(values)
