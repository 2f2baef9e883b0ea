"""Who races, and running one of them in a fresh process."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.race.rows import Job

ROOT = Path(__file__).resolve().parents[2]
_ENVIRONMENT = {
    "PYTHONDONTWRITEBYTECODE": "",  # an installed library has its bytecode
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads spin after its import, and take a core
}


@dataclass(frozen=True)
class Entrant:
    name: str
    library: str  # a class in libraries.py
    package: str
    in_peers_environment: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_lexel(self) -> bool:
        return self.package == "lexel"


LEXEL = Entrant("lexel", "Lexel", "lexel", False)
REFERENCE = Entrant("reference", "Reference", "tokenizers", False)
ENTRANTS = (
    LEXEL,
    Entrant("lexel-avx2", "Lexel", "lexel", False, {"LEXEL_ISA": "avx2"}),
    Entrant("fastokens", "Fastokens", "fastokens"),
    Entrant("gigatoken", "Gigatoken", "gigatoken"),
    Entrant("tokenizers", "Tokenizers1", "tokenizers"),
    Entrant("snaptokens", "Snaptokens", "snaptokens"),
    Entrant("tokie", "Tokie", "tokie"),
    Entrant("tiktoken", "Tiktoken", "tiktoken"),
    Entrant("nanotoken", "Nanotoken", "nanotoken"),
    Entrant("sentencepiece", "Sentencepiece", "sentencepiece"),
    REFERENCE,
)


@dataclass(frozen=True)
class Failure:
    kind: str  # "absent", "fails" or "hangs"
    reason: str


@dataclass(frozen=True)
class Track:
    """Where the entrants run."""

    folder: Path  # of the tokenizer's files
    peers_python: Path
    timeout: float

    def prepare(self, entrant: Entrant) -> str | Failure:
        """Make the entrant's own file format, and give its version."""
        patient = replace(self, timeout=10 * self.timeout)
        version = (
            "from importlib.metadata import distributions as d;"
            f"print(*[found.version for found in d(name={entrant.package!r})][:1])"
        )
        lines, failure = patient._run(entrant, ["-c", f"import {entrant.package}; {version}"])
        if failure:
            return Failure("absent", failure.reason)
        done = self.folder / f"{entrant.name}-{lines[0]}.prepared"
        # Lexel is the one under development, so its file is always made anew.
        if entrant.is_lexel or not done.exists():
            call = f"{entrant.library}.prepare({str(self.folder)!r})"
            code = f"from benchmarks.race import libraries; libraries.{call}"
            # tiktoken's file is made with Lexel's help.
            maker = LEXEL if entrant.package == "tiktoken" else entrant
            _, failure = patient._run(maker, ["-c", code])
            if failure:
                return failure
            done.touch()
        return lines[0]

    def measure(
        self, entrant: Entrant, jobs: Sequence[Job]
    ) -> list[tuple[float, str | None] | Failure]:
        """Each job's amount and digest, from one process unless that dies."""
        arguments = ["-m", "benchmarks.race.worker", entrant.library, str(self.folder)]
        arguments.append(str(jobs[0].row.cores))
        arguments += [part for job in jobs for part in (job.row.measure, str(job.path))]
        lines, failure = self._run(entrant, arguments)
        results = [tuple(json.loads(line)) for line in lines]
        if failure is None or len(results) == len(jobs):
            return results
        rest = jobs[len(results) + 1 :]
        return [*results, failure, *(self.measure(entrant, rest) if rest else [])]

    def _run(self, entrant: Entrant, arguments: list[str]) -> tuple[list[str], Failure | None]:
        python = self.peers_python if entrant.in_peers_environment else Path(sys.executable)
        if not python.exists():
            return [], Failure("absent", f"there is no {python}; `make bench` makes it")
        environment = {**os.environ, **_ENVIRONMENT, **entrant.environment}
        try:
            done = subprocess.run(
                [python, *arguments],
                cwd=ROOT,
                env=environment,
                capture_output=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired as late:
            failure = Failure("hangs", f"no result in {self.timeout:g} s")
            return (late.stdout or b"").decode().splitlines(), failure
        return done.stdout.decode().splitlines(), _failure(done)


def _failure(done: subprocess.CompletedProcess[bytes]) -> Failure | None:
    if done.returncode < 0:
        return Failure("fails", f"killed by {signal.Signals(-done.returncode).name}")
    if done.returncode > 0:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Failure("fails", last[:160])
    return None
