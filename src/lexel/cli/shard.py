import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import chain
from typing import Annotated

from typer import Argument, Context, Option

import lexel.corpus
from lexel.cli import _shared as shared
from lexel.cli._progress import ShardProgress
from lexel.cli._terminal import err, printable, some
from lexel.errors import InputError


def command(
    context: Context,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders, globs, URLs.")],
    out: Annotated[str, Option("--out", "-o", metavar="DIR", help="The shards' folder or URL.")],
    tokenizer: shared.Tokenizer = None,
    field: shared.Field = None,
    read_as: shared.ReadAs = None,
    format: Annotated[str, Option(metavar="megatron|npy", help="The shards' format.")] = "megatron",
    dtype: Annotated[
        str | None,
        Option(
            metavar="uint16|int32|uint32", help="The ids' type.  [default: the least that fits]"
        ),
    ] = None,
    shard_tokens: Annotated[
        int, Option(metavar="N", help="The most tokens in a shard.")
    ] = 500_000_000,
    bos: Annotated[
        bool | None,
        Option("--bos/--no-bos", help="Start with BOS.  [default: as the tokenizer does]"),
    ] = None,
    eos: Annotated[
        bool | None, Option("--eos/--no-eos", help="End with EOS.  [default: unless --chat]")
    ] = None,
    separator: Annotated[
        str | None, Option(metavar="TOKEN", help="End with this token in place of EOS.")
    ] = None,
    chat: Annotated[bool, Option("--chat", help="Read conversations; write loss masks.")] = False,
    date: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The chat template's today."),
    ] = None,
    dedup: Annotated[bool, Option("--dedup", help="Drop exact duplicates.")] = False,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Set this share of the documents aside, in DIR/holdout."),
    ] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="List bad records and go on.")] = False,
    engine: shared.Engine = "local",
    threads: Annotated[
        int | None, Option(metavar="N", help="How many workers.  [default: the cores, to 16]")
    ] = None,
    address: shared.Address = None,
) -> None:
    """Tokenize a corpus into training shards. Run it again to resume."""
    if tokenizer is None:
        raise InputError("name the tokenizer with -t; shards are of use with that one alone")
    from lexel.corpus.shards.manifest import HOLDOUT
    from lexel.corpus.shards.output_folder import Folder
    from lexel.corpus.shards.sharding import manifest_in, read_skipped, shard

    # Each parameter of this command is the argument of `shard` that has the same name.
    context.params["tokenizer"] = shared.open_tokenizer(tokenizer)
    progress = ShardProgress()
    with progress.bar:
        manifest = shard(**context.params, progress=progress.update)
    folder = Folder(out)
    held = folder.inside(HOLDOUT) if holdout else None
    skipped: Iterable[object] = read_skipped(folder) if manifest.skipped else ()
    if held:  # a record that cannot be read at all is listed on both sides
        skipped = dict.fromkeys(chain(skipped, read_skipped(held)))
    for record in skipped:
        print("skipped", printable(str(record)).replace("\n", r"\n"), file=sys.stderr)
    err.print(f"{printable(folder.name)}: {_summary(manifest)}; {progress.pace()}")
    if held:
        err.print(f"{printable(held.name)}: {_summary(manifest_in(held))}")


def _summary(manifest: "lexel.corpus.Manifest") -> str:
    from lexel.corpus.shards.manifest import shapes_of

    written = f"{some(manifest.documents, 'document')}, {some(manifest.tokens, 'token')}"
    facts = [f"{written} in {some(len(manifest.shards), manifest.settings.dtype + ' shard')}"]
    if shapes := shapes_of(manifest):
        facts.append(f"from {', '.join(shapes)}")
    if manifest.settings.dedup:
        facts.append(f"{some(manifest.duplicates, 'duplicate')} dropped")
    if manifest.skipped:
        facts.append(f"{some(manifest.skipped, 'bad record')} skipped")
    return ", ".join(facts)
