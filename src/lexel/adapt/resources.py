"""Finding and checking all that a recipe names, so that a mistake shows before any training."""

from dataclasses import dataclass
from pathlib import Path

import lexel
from lexel._support.files import find, read_json
from lexel.adapt.problems import ProblemSet, read_problems
from lexel.adapt.recipe import Domain, Recipe
from lexel.assistant.conversion.architecture import read_architecture
from lexel.assistant.model_files import find_folder
from lexel.chat import Chat
from lexel.chat.request import read_request
from lexel.corpus.load.dataset import open_shards
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.records import Field
from lexel.corpus.read.scanning import peek
from lexel.corpus.read.texts import map_texts
from lexel.errors import DetailedError, InputError, UnsupportedError, located, with_option_names
from lexel.runs.recipe_file import Files
from lexel.tokenizer import runtime_of

_OPTION_NAMES = {"field": "cpt.field = {}", "chat": "sft.conversations"}
_SAMPLED_FILES = 16
_SAMPLED_BYTES = 64 << 10


@dataclass(frozen=True)
class HeldOut:
    """A domain's test text, which Gate 1 measures models on."""

    name: str
    passages: list[str]  # the same bytes for every model, whatever its vocabulary
    old_tokens: int  # the length of all the domain's files, in the original vocabulary
    new_tokens: int


@dataclass(frozen=True)
class Resources:
    source: Path  # the original model's folder; its weights may not have been fetched yet
    original: "lexel.Tokenizer"
    tokenizer: "lexel.Tokenizer"
    chat: Chat
    problems: list[ProblemSet]
    domains: list[HeldOut]

    @property
    def tests(self) -> dict[str, list[str]]:
        """Gate 1's material, by a name such as "passages of code"."""
        return {f"passages of {domain.name}": domain.passages for domain in self.domains} | {
            f"questions of {some.settings.name}": [problem.question for problem in some.test]
            for some in self.problems
        }


def gather(recipe: Recipe) -> Resources:
    tokenizer = lexel.load(recipe.tokenizer)
    if not runtime_of(tokenizer).settings.chat_templates or tokenizer.eos_id is None:
        raise InputError(f"{recipe.tokenizer} needs a chat template and an EOS token for training")
    _sample("cpt.corpus", recipe.cpt.corpus, recipe.cpt.field)
    _sample("sft.conversations", recipe.sft.conversations, read_request)
    if recipe.cpt.shards:
        open_shards(recipe.cpt.shards, tokenizer=tokenizer)
    problems = [read_problems(settings) for settings in recipe.problems]
    source = find_folder(recipe.model.source, weights=False)
    _check_lengths(recipe, source)
    if recipe.quantize.type != "none":
        try:
            read_architecture(find(source, "config.json") or source)
        except DetailedError as error:
            raise UnsupportedError(f'{error}; or else set quantize.type to "none"') from error
    original = lexel.load(source)
    domains = [_held_out(domain, original, tokenizer) for domain in recipe.domains]
    for domain in domains:
        size, least = (
            sum(len(one.encode()) for one in domain.passages),
            recipe.gate.min_domain_bytes,
        )
        if size < least:
            raise InputError(
                f"the passages of {domain.name} have {size:,} bytes, and gate.min_domain_bytes is "
                f"{least:,}; name more documents, or raise passages or passage_bytes"
            )
    return Resources(source, original, tokenizer, Chat(tokenizer), problems, domains)


def _sample(key: str, files: Files, field: Field) -> None:
    """Read the start of the first files, to raise now what sharding them would raise later."""
    for source in find_sources(files)[:_SAMPLED_FILES] if files else []:
        try:
            peek(source, field, _SAMPLED_BYTES)
        except DetailedError as error:
            raise located(with_option_names(error, **_OPTION_NAMES), key) from None


def _check_lengths(recipe: Recipe, source: Path) -> None:
    config = read_json(path) if (path := find(source, "config.json")) else None
    context = config.get("max_position_embeddings") if isinstance(config, dict) else None
    for key, length in (("cpt.length", recipe.cpt.length), ("sft.length", recipe.sft.length)):
        if isinstance(context, int) and 0 < context < length:
            raise InputError(f"{key}: {length:,} is past the model's context of {context:,} tokens")


def _held_out(domain: Domain, old: "lexel.Tokenizer", new: "lexel.Tokenizer") -> HeldOut:
    passages: list[str] = []
    counts = [0, 0]
    for documents, _ in map_texts(lambda texts: texts, find_sources(domain.files), domain.field):
        for number, tokenizer in enumerate((old, new)):
            batch = tokenizer.encode_batch(documents, add_special_tokens=False, plain=True)
            counts[number] += len(batch.ids)
        for document in documents:
            if len(passages) == domain.passages:
                break
            head = document.as_buffer()[: domain.passage_bytes].to_pybytes()
            if passage := head.decode(errors="ignore"):  # the cut may halve a character
                passages.append(passage)
    if not passages or not all(counts):
        raise InputError(f"the files of the domain {domain.name} hold no text")
    return HeldOut(domain.name, passages, *counts)
