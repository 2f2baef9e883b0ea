import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer

import lexel.corpus
from lexel.cli import _shared as shared
from lexel.cli._terminal import paint, printable, some
from lexel.cli._tokens import ASSISTANT_STYLE, quoted
from lexel.errors import InputError
from lexel.tokenizer import BUILT_IN, runtime_of

_SHOWN_TOKENS = 2000  # of each document, to people
_SHOWN_INPUTS = 20


def command(
    source: shared.Source = None,
    tokenizer: shared.Tokenizer = None,
    as_json: shared.Json = False,
    show: Annotated[
        int, typer.Option(min=0, metavar="N", help="Show N documents of shards, with their masks.")
    ] = 0,
) -> None:
    """Describe a tokenizer, or summarise and verify a folder of shards."""
    shards = _open_shards(source, tokenizer) if source and Path(source).is_dir() else None
    if show:
        if shards is None:
            raise InputError("--show is for a folder of shards")
        _show(shards, _tokenizer_of(shards, tokenizer), show, as_json)
        return
    if shards is None:
        facts = runtime_of(
            shared.open_tokenizer(tokenizer if source is None else source)
        ).describe()
    else:
        facts = _shard_facts(shards, as_json)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    width = max(map(len, facts))
    for key, value in facts.items():
        label = key.replace("_", " ")
        for line in _lines(value) or ["none"]:
            print(paint(label.ljust(width), "bold"), printable(line), sep="  ")
            label = ""


def _open_shards(folder: str, tokenizer: str | None) -> "lexel.corpus.Shards | None":
    from lexel.corpus.shards.manifest import holds_shards

    is_ours = holds_shards(Path(folder))
    return lexel.corpus.open_shards(folder, tokenizer=tokenizer) if is_ours else None


def _shard_facts(shards: "lexel.corpus.Shards", as_json: bool) -> dict[str, Any]:
    from lexel.corpus.shards.manifest import describe

    shards.verify()
    facts: dict[str, Any] = describe(shards.manifest) | {"verified": True}
    if not as_json:
        inputs = sorted(facts["by_input"], key=lambda one: -one["tokens"])
        facts["by_input"] = [
            f"{one['path']}: {some(one['documents'], 'document')}, {some(one['tokens'], 'token')}"
            for one in inputs[:_SHOWN_INPUTS]
        ]
        if len(inputs) > _SHOWN_INPUTS:
            facts["by_input"].append(f"and {len(inputs) - _SHOWN_INPUTS:,} more; see --json")
    return facts


def _tokenizer_of(shards: "lexel.corpus.Shards", name: str | None) -> lexel.Tokenizer:
    for tok in map(lexel.load, [name] if name else BUILT_IN):
        if tok.fingerprint == shards.manifest.fingerprint:
            return tok
    raise InputError(f"to show documents, name the tokenizer that made {shards.folder} with -t")


def _show(shards: "lexel.corpus.Shards", tok: lexel.Tokenizer, count: int, as_json: bool) -> None:
    """Documents from all over the folder, since the first are often alike."""
    count = min(count, len(shards))
    for number in (len(shards) * step // count for step in range(count)):
        ids = shards[number].tolist()
        mask = shards.mask(number).tolist() if shards.manifest.settings.chat else None
        if as_json:
            shown = {"document": number, "count": len(ids), "text": tok.decode(ids), "ids": ids}
            print(json.dumps(shown | ({} if mask is None else {"assistant_mask": mask})))
            continue
        learned = "" if mask is None else f", {sum(mask):,} of them learned"
        print(paint(f"--- document {number}: {some(len(ids), 'token')}{learned}", "cyan"))
        print(*_stretches(tok, ids, mask), sep="\n")


def _stretches(tok: lexel.Tokenizer, ids: list[int], mask: list[int] | None) -> Iterator[str]:
    """A line for each stretch of tokens that has one value of the mask."""
    for bit, run in groupby(range(min(len(ids), _SHOWN_TOKENS)), lambda n: mask and mask[n]):
        text = quoted(b"".join(tok.id_to_token(ids[n]) or b"" for n in run))
        line = text if mask is None else f"{'learned' if bit else 'context'}  {text}"
        yield paint(line, ASSISTANT_STYLE) if bit else line
    if len(ids) > _SHOWN_TOKENS:
        yield f"and {len(ids) - _SHOWN_TOKENS:,} more tokens; see --json"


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
