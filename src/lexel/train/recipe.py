"""The recipe of a vocabulary: a TOML file, whose keys docs/training.md describes."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from lexel._support.validation import validated
from lexel.corpus.read.inputs import KINDS
from lexel.definition import MAX_VOCAB_SIZE
from lexel.errors import FormatError
from lexel.runs.recipe_file import Count, Files, Section, Text, listed, one_of, open_recipe
from lexel.tags import AGENTS, CHAIN_TAGS, DCOT_TAGS, skill_tags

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
# How many ids each range of lexel-52k has. An f-gram is a phrase that is one token.
BUDGETS = {"special": 256, "english": 32_000, "math": 500, "code": 6_400, "debug": 600}
BUDGETS |= {"finance": 500, "fgram": 1_488}

_NAME = r"[a-z][a-z0-9_-]{0,39}"
_TAG = r"(?=.*[A-Za-z])(<[!-;=?-~]{1,62}>|\[[!-Z^-~]{1,62}\])"
_OPERATOR = r"[!-&(-/:-@\[-`{-~]{2,8}"  # no apostrophe, which could start a contraction


class Corpus(Section, frozen=True):
    domain: str = ""
    files: Files = Files()
    weight: Annotated[float, Meta(ge=0.001, le=1000)] = 1.0  # beside the others, whatever its size
    field: Text = "text"
    source_field: Text | None = None  # the field that says where a document came from
    read_as: str | None = None


class Morphemes(Section, frozen=True):
    # What crossing a morpheme boundary costs a merge, where a use inside a morpheme gains it 1.
    strength: Annotated[float, Meta(ge=0, le=100)] = 5.0
    exempt: Count | None = None  # see `Recipe.whole_words`
    words: Count = 80_000  # how many of the commonest words Morfessor segments


class Recipe(Section, frozen=True):
    corpora: tuple[Corpus, ...] = field(default=(), name="corpus")
    morphemes: Morphemes = Morphemes()
    # `read_recipe` checks the rest, because it can word their mistakes better than msgspec.
    budgets: dict[str, Any] = field(default_factory=dict, name="budget")
    skills: Any = AGENTS
    special_tokens: Any = ()  # they follow the built-in ones
    operators: Any = OPERATORS
    joint: bool = False  # whether all the learned tokens compete, or each range is learned in turn

    @property
    def whole_words(self) -> int:
        """How many of the commonest English words are one token, whatever their morphemes."""
        exempt = self.morphemes.exempt
        return int(self.budgets["english"]) // 4 if exempt is None else exempt

    @property
    def named_specials(self) -> list[str]:
        more_skills = skill_tags(tuple(skill for skill in self.skills if skill not in AGENTS))
        return [*BUILT_IN_SPECIALS, *more_skills, *self.special_tokens]


def recipe_for(corpus: Corpus, plain: bool) -> Recipe:
    """52,000 entries from one corpus: the English range takes the other domains' budgets."""
    spare = [*DOMAINS[1:], *["fgram"] * plain]
    budgets = BUDGETS | dict.fromkeys(spare, 0)
    budgets["english"] += sum(BUDGETS[name] for name in spare)
    return Recipe((corpus,), Morphemes(0, 0) if plain else Morphemes(exempt=8_000), budgets)


def read_recipe(path: Path) -> Recipe:
    with open_recipe(path, VERSION, Recipe, path.parent) as given:
        corpora = tuple(_checked(corpus, f"corpus[{n}]") for n, corpus in enumerate(given.corpora))
        recipe = Recipe(
            corpora,
            given.morphemes,
            _budgets(given.budgets, {corpus.domain for corpus in corpora}),
            listed("skills", given.skills, _NAME, "a name in lower case"),
            listed("special_tokens", given.special_tokens, _TAG, "an ASCII tag such as <|name|>"),
            listed("operators", given.operators, _OPERATOR, "2 to 8 ASCII punctuation marks"),
            given.joint,
        )
        if recipe.joint and recipe.morphemes.exempt is not None:
            cause = "with joint = true, each word earns its id; leave this out"
            raise FormatError(cause, place="morphemes.exempt")
        if recipe.whole_words > (english := recipe.budgets["english"]):
            raise FormatError(f"more than budget.english, {english:,}", place="morphemes.exempt")
        _check_special_tokens(recipe)
        return recipe


def _checked(corpus: Corpus, key: str) -> Corpus:
    domain = one_of(f"{key}.domain", corpus.domain, DOMAINS)
    if not corpus.files:
        raise FormatError("name at least one file, folder, glob or URL", place=f"{key}.files")
    read_as = None if corpus.read_as is None else one_of(f"{key}.read_as", corpus.read_as, KINDS)
    return replace(corpus, domain=domain, read_as=read_as)


def _budgets(given: dict[str, Any], domains: set[str]) -> dict[str, int]:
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


def _check_special_tokens(recipe: Recipe) -> None:
    if not set(AGENTS) <= set(recipe.skills):
        raise FormatError(f"must include {', '.join(AGENTS)}", place="skills")
    named = recipe.named_specials
    for token in recipe.special_tokens:
        if named.count(token) > 1 or token.startswith("<|reserved:"):
            raise FormatError(f"{token} is built in", place="special_tokens")
    if len(named) > recipe.budgets["special"]:
        raise FormatError(f"too small for the {len(named)} named tokens", place="budget.special")
