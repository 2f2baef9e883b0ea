"""What to train, as a TOML file says it. A mistake is named by its key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from lexel._support.validation import validated
from lexel.corpus.read.inputs import KINDS
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError
from lexel.tags import AGENTS, CHAIN_TAGS, DCOT_TAGS, skill_tags
from lexel.train.recipe_file import Count, Files, Section, Text, listed, one_of, open_recipe

VERSION = 1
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


class _CorpusTable(Section, frozen=True):
    domain: str = ""
    files: Files = Files()
    weight: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0
    field: Text = "text"
    source_field: Text | None = None
    read_as: str | None = None


class _MorphemesTable(Section, frozen=True):
    strength: Annotated[float, Meta(ge=0, le=100)] = Morphemes.strength
    exempt: Count | None = None  # by default, the usual share of the English range
    words: Count = Morphemes.words


class _RecipeFile(Section, frozen=True):
    corpus: tuple[_CorpusTable, ...] = ()
    budget: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)
    morphemes: _MorphemesTable = _MorphemesTable()
    # `listed` checks these three, and says in words what each item must be.
    skills: Any = AGENTS
    special_tokens: Any = ()
    operators: Any = OPERATORS


def read_recipe(path: Path) -> Recipe:
    with open_recipe(path, VERSION, _RecipeFile, path.parent) as file:
        corpora = tuple(_corpus(table, n, path) for n, table in enumerate(file.corpus))
        budgets = _budgets(file.budget, {corpus.domain for corpus in corpora})
        recipe = Recipe(
            corpora,
            budgets,
            _morphemes(file.morphemes, budgets["english"]),
            listed("skills", file.skills, _NAME, "a name in lower case"),
            listed(
                "special_tokens", file.special_tokens, _SPECIAL, "an ASCII tag such as <|name|>"
            ),
            listed("operators", file.operators, _OPERATOR, "2 to 8 ASCII punctuation marks"),
        )
        _check_special_tokens(recipe)
        return recipe


def _corpus(table: _CorpusTable, index: int, path: Path) -> Corpus:
    key = f"corpus[{index}]"
    domain = one_of(f"{key}.domain", table.domain, DOMAINS)
    if not table.files:
        raise FormatError("name at least one file, folder, glob or URL", place=f"{key}.files")
    read_as = None if table.read_as is None else one_of(f"{key}.read_as", table.read_as, KINDS)
    place = f"{path}: corpus[{index + 1}]."
    return Corpus(
        domain, table.files, table.weight, table.field, table.source_field, read_as, place
    )


def _budgets(given: Mapping[str, object], domains: set[str]) -> dict[str, int]:
    if "english" not in domains:
        raise FormatError('needs a [[corpus]] with domain = "english"', place="corpus")
    absent = [domain for domain in DOMAINS if domain not in domains]
    budgets = BUDGETS | dict.fromkeys(absent, 0)
    for name, size in given.items():
        key = f"budget.{name:.60}"
        if name not in BUDGETS:
            raise FormatError(f"no such range; they are {', '.join(BUDGETS)}", place=key)
        budgets[name] = validated(size, Count, key)
        if budgets[name] and name in absent:
            raise FormatError(f'no [[corpus]] has domain = "{name}"', place=key)
    if budgets["fgram"] > MAX_PHRASES:
        raise FormatError(f"past the limit of {MAX_PHRASES:,}", place="budget.fgram")
    if 256 + INTEGER_COUNT + sum(budgets.values()) > MAX_VOCAB_SIZE:
        raise FormatError(f"past the limit of {MAX_VOCAB_SIZE:,} ids in all", place="budget")
    return budgets


def _morphemes(table: _MorphemesTable, english: int) -> Morphemes:
    usual = english * Morphemes.exempt // BUDGETS["english"]
    exempt = usual if table.exempt is None else table.exempt
    if exempt > english:
        raise FormatError(f"more than budget.english, {english:,}", place="morphemes.exempt")
    return Morphemes(table.strength, exempt, table.words)


def _check_special_tokens(recipe: Recipe) -> None:
    if not set(AGENTS) <= set(recipe.skills):
        raise FormatError(f"must include {', '.join(AGENTS)}", place="skills")
    named = recipe.named_specials
    for token in recipe.special_tokens:
        if named.count(token) > 1 or token.startswith("<|reserved:"):
            raise FormatError(f"{token} is built in", place="special_tokens")
    if len(named) > recipe.budgets["special"]:
        raise FormatError(f"too small for the {len(named)} named tokens", place="budget.special")
