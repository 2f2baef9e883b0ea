"""Race Lexel against its peers, and check everyone's ids against tokenizers 0.23."""

import argparse
import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.race import measures, report, rows, texts
from benchmarks.race.entrants import ENTRANTS, ROOT, Entrant, Failure, Track
from benchmarks.race.heats import race
from lexel._support.files import explained, read_json, write_bytes, write_json
from lexel.errors import InputError, LexelError
from lexel.formats.resolver import resolve

Named = TypeVar("Named", rows.Row, Entrant)


def parse_arguments(given: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="text or JSONL (default: from ../shared/corpus)")
    add("--tokenizer", default="HuggingFaceTB/SmolLM3-3B", help="a hub id or a tokenizer.json")
    add("--rows", help="names with commas between; a wrong one lists them")
    add("--peers", help=f"any of {','.join(entrant.name for entrant in ENTRANTS)}")
    add("--runs", type=int, default=5, help="how many times to measure (default: 5)")
    add("--thorough", action="store_true", help="repeat even memory, and peers that are 3x behind")
    add("--timeout", type=float, default=60, help="seconds until a process counts as hanging")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--chart", type=Path, metavar="FILE", help="also draw a chart, such as out.svg")
    add("--peers-python", type=Path, default=ROOT / ".venv-peers/bin/python", metavar="FILE")
    add("--work", type=Path, default=ROOT / "build/bench", help="where prepared files are kept")
    arguments = parser.parse_args(given)
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not arguments.files and not texts.CORPUS.is_dir():
        parser.error("../shared/corpus is absent; name some text or JSONL files")
    return arguments


def chosen(names: str | None, among: Sequence[Named]) -> list[Named]:
    known = [item.name for item in among]
    wanted = known if names is None else names.split(",")
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f'there is no "{unknown[0]}"; choose from {",".join(known)}')
    return [item for item in among if item.name in wanted]


def key_of(files: Sequence[Path]) -> str:
    with explained(files[0]):
        stamps = [(file.resolve(), file.stat().st_size, file.stat().st_mtime) for file in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def tokenizer_folder(source: str, work: Path) -> Path:
    """A folder with a copy of the tokenizer.json that neither pads nor truncates."""
    path = resolve(source, ["tokenizer.json", "*.model"])
    path = path / "tokenizer.json" if path.is_dir() else path
    copy = work.resolve() / key_of([path]) / "tokenizer.json"
    if not copy.exists():
        content = read_json(path)
        write_bytes(
            copy,
            json.dumps(
                content | {"padding": None, "truncation": None}, ensure_ascii=False
            ).encode(),
        )
    for model in sorted(path.parent.glob("*.model"))[:1]:
        write_bytes(copy.with_name("sentencepiece.model"), model.read_bytes())
    return copy.parent


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = f"{usable_cores()} cores" if usable_cores() else "no way to limit the cores in use"
    return f"{model[1] if model else platform.machine()}, {cores}"


def progress(message: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    files = texts.named_files(arguments.files) if arguments.files else texts.STANDARD
    paths, bulk = (
        [path for own in files.values() for path in own],
        [own[-1] for own in files.values()],
    )
    entrants = chosen(arguments.peers, ENTRANTS)
    folder = tokenizer_folder(arguments.tokenizer, arguments.work)
    inputs = folder / key_of(
        [*paths, *(Path(str(own.__file__)) for own in (rows, texts, measures))]
    )
    jobs = []
    for row in chosen(arguments.rows, rows.all_rows(files, bulk, folder)):
        if row.cores <= (usable_cores() or row.cores):
            progress(f"preparing {row.name}")
            jobs.append(rows.prepare(row, folder, inputs))

    track = Track(folder, arguments.peers_python.absolute(), arguments.timeout)
    labels, left_out = {}, {}
    for entrant in entrants:
        progress(f"preparing {entrant.name}")
        version = track.prepare(entrant)
        if isinstance(version, Failure):
            left_out[entrant.name] = version.reason
        else:
            labels[entrant.name] = (
                entrant.name if entrant.is_lexel else f"{entrant.package} {version}"
            )
    ready = [entrant for entrant in entrants if entrant.name in labels]
    if not ready:
        raise InputError("; ".join(f"{name}: {reason}" for name, reason in left_out.items()))
    table = race(track, jobs, ready, arguments.runs, arguments.thorough, progress)
    progress("")
    return {
        "tokenizer": arguments.tokenizer,
        "machine": machine(),
        "text": ", ".join(map(os.path.relpath, paths)),
        "bulk_text": f"{', '.join(map(os.path.relpath, bulk))} in turn, repeated if too few",
        "runs": arguments.runs,
        "entrants": labels,
        "left_out": left_out,
        "memcpy": measures.memcpy(),
        "rows": [report.summarize(job, table) for job in jobs],
    }


def main() -> None:
    arguments = parse_arguments()
    try:
        results = run(arguments)
        print(report.markdown(results))
        if arguments.json:
            write_json(arguments.json, results)
        if arguments.chart:
            with explained(arguments.chart, "write"):
                report.draw(results, arguments.chart)
    except LexelError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    ours = [row["results"].get(name) for row in results["rows"] for name in ("lexel", "lexel-avx2")]
    if "lexel" in results["left_out"] or any(r and (r["is_wrong"] or r["failure"]) for r in ours):
        sys.exit("error: Lexel failed, or its results differ from the reference's")


if __name__ == "__main__":
    main()
