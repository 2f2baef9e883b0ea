import json
from collections.abc import Mapping
from pathlib import Path

from lexel.cli import _shared as shared
from lexel.cli._terminal import paint, printable
from lexel.tokenizer import runtime_of


def command(
    source: shared.Source = None, tokenizer: shared.Tokenizer = None, as_json: shared.Json = False
) -> None:
    """Describe a tokenizer, or summarise and verify a folder of shards."""
    facts = _shard_facts(source, tokenizer) if source and Path(source).is_dir() else None
    facts = (
        facts
        or runtime_of(shared.open_tokenizer(tokenizer if source is None else source)).describe()
    )
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    width = max(map(len, facts))
    for key, value in facts.items():
        label = key.replace("_", " ")
        for line in _lines(value) or ["none"]:
            print(paint(label.ljust(width), "bold"), printable(line), sep="  ")
            label = ""


def _shard_facts(folder: str, tokenizer: str | None) -> dict[str, object] | None:
    from lexel.corpus.shards.manifest import describe, holds_shards

    if not holds_shards(Path(folder)):
        return None
    from lexel.corpus import open_shards

    shards = open_shards(folder, tokenizer=tokenizer)
    shards.verify()
    return describe(shards.manifest) | {"verified": True}


def _lines(value: object) -> list[str]:
    match value:
        case Mapping():
            return [f"{key}: {_words(item)}" for key, item in value.items()]
        case list() | tuple() if not all(isinstance(item, int) for item in value):
            return list(map(_words, value))
    return [_words(value)]


def _words(value: object) -> str:
    match value:
        case None | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case list() | tuple():
            return ", ".join(map(_words, value))
    return str(value).replace("\r", r"\r").replace("\n", r"\n")
