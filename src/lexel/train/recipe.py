"""What to train, as a TOML file says it. A mistake is named by its key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lexel.corpus.read.inputs import KINDS
from lexel.definition import MAX_VOCAB_SIZE
from lexel.tags import AGENTS, CHAIN_TAGS, DCOT_TAGS, skill_tags
from lexel.train.toml_table import Table, beside, read_table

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


def read_recipe(path: Path) -> Recipe:
    keys = ("skills", "special_tokens", "operators", "budget", "morphemes", "corpus")
    top = read_table(path, VERSION, keys)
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


def _corpus(table: Table, folder: Path) -> Corpus:
    if (domain := table.text("domain")) not in DOMAINS:
        table.refuse("domain", f"must be one of {', '.join(DOMAINS)}")
    if not (files := table.texts("files", (), r"[^\0]+", "a file, folder, glob or URL")):
        table.refuse("files", "name at least one file, folder, glob or URL")
    if (read_as := table.text("read_as")) not in (None, *KINDS):
        table.refuse("read_as", f"must be one of {', '.join(KINDS)}")
    return Corpus(
        domain,
        tuple(beside(folder, name) for name in files),
        table.number("weight", 1, 0.001, 1000),
        table.text("field") or "text",
        table.text("source_field"),
        read_as,
        table.place,
    )


def _budgets(top: Table, domains: set[str]) -> dict[str, int]:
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


def _morphemes(table: Table, english: int) -> Morphemes:
    default = Morphemes()
    exempt = table.integer("exempt", english * default.exempt // BUDGETS["english"])
    if exempt > english:
        table.refuse("exempt", f"more than budget.english, which is {english:,}")
    strength = table.number("strength", default.strength, 0, 100)
    return Morphemes(strength, exempt, table.integer("words", default.words))
