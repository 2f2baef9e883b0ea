"""From a corpus to a folder of shards."""

import datetime
import errno
import io
import json
import logging
import operator
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, partial

import xxhash

from lexel._support.hardware import usable_cores
from lexel._support.validation import validated
from lexel.chat.request import read_request
from lexel.chat.shapes import MESSAGES
from lexel.corpus.engines import Engine, LocalEngine, open_engine
from lexel.corpus.read.inputs import Inputs, Source
from lexel.corpus.read.records import string_of
from lexel.corpus.read.scanning import UNIT_BYTES, BadRecord, scan
from lexel.corpus.read.spooling import advising_keywords, as_paths
from lexel.corpus.shards import planning
from lexel.corpus.shards.assembly import assemble
from lexel.corpus.shards.checkpoints import OWNER, Journal, open_journal, sources_beside
from lexel.corpus.shards.encoder import Encoder
from lexel.corpus.shards.manifest import HOLDOUT, MANIFEST, Manifest, Settings
from lexel.corpus.shards.output_folder import Folder
from lexel.corpus.shards.remote_journal import open_remote_journal
from lexel.corpus.shards.shard_writer import EXCERPTS, SKIPPED, State, counted
from lexel.corpus.shards.spills import Spills
from lexel.errors import InputError, StorageError, switch_error
from lexel.tokenizer import Tokenizer, as_tokenizer

# Small, because templates are slow and Ctrl-C waits for the units that have begun.
CHAT_UNIT_BYTES = 128 << 10
RAY_UNIT_BYTES = 16 << 20  # large, because the driver spends milliseconds on each unit
# A checkpoint is written after this many units for each worker, or this long if that is sooner.
CHECKPOINT_UNITS = 4
CHECKPOINT_SECONDS = 10
# One thread appends the ids of up to this many. Any more spill them and assemble the shards, which
# writes each id twice and so needs a very fast disk. That is why it is also the most by default.
_WRITER_THREADS = 16

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """How far a run has come, counting what was done before it resumed."""

    bytes_done: int  # of the input files, as they are stored
    bytes_total: int
    documents: int
    tokens: int


@advising_keywords()
def shard(
    inputs: Inputs,
    out: str | os.PathLike[str],
    tokenizer: Tokenizer | str | os.PathLike[str] | object,
    *,
    field: str | None = None,
    read_as: str | None = None,
    format: str = "megatron",
    dtype: str | None = None,
    shard_tokens: int = 500_000_000,
    bos: bool | None = None,
    eos: bool | None = None,
    separator: str | None = None,
    chat: bool = False,
    date: datetime.date | None = None,
    dedup: bool = False,
    holdout: float | None = None,
    skip_bad: bool = False,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Manifest:
    """Tokenize `inputs` into the folder `out`, or resume the run that was stopped there.

    `inputs` are paths, a `datasets.Dataset` or an iterable of dicts. The options are those of
    `lexel shard`, which docs/shards.md explains. `progress` is called with the starting point, and
    then after each unit of work.
    """
    _check_options(field, shard_tokens, chat, date, holdout)
    folder = Folder(out)
    tokenizer = as_tokenizer(tokenizer, path_as_name=True)
    settings = Settings(
        format=format,
        dtype=planning.choose_dtype(tokenizer, format, dtype),
        shard_tokens=int(shard_tokens),
        field=(MESSAGES if chat else "text") if field is None else field,
        prefix=planning.choose_prefix(tokenizer, bos, chat),
        suffix=planning.choose_suffix(tokenizer, eos, separator, chat),
        dedup=bool(dedup),
        chat=None,
        holdout=float(holdout) if holdout else None,
        is_holdout=False if holdout else None,
    )
    read = partial(read_request, field=field) if chat else partial(string_of, field=settings.field)
    if engine == "local" and threads is None:
        threads = 1 if chat else min(usable_cores(), _WRITER_THREADS)  # templates hold the GIL
    unit_bytes = CHAT_UNIT_BYTES if chat else RAY_UNIT_BYTES if engine == "ray" else UNIT_BYTES
    try:
        with ExitStack() as stack:
            paths = stack.enter_context(as_paths(inputs, out, check=None if skip_bad else read))
            sources = sources_beside(folder, paths, read_as)
            journal = stack.enter_context(_open_journal(folder))
            if chat:
                chosen = planning.choose_chat(tokenizer, date, journal.plan())
                settings = replace(settings, chat=chosen)
            # Only a run with work to do starts an engine, and both sides of a holdout share it.
            workers = cache(
                lambda: stack.enter_context(open_engine(engine, threads=threads, address=address))
            )
            job = _Job(sources, unit_bytes, workers, skip_bad, progress)
            return _fill(journal, Encoder(tokenizer, settings, field), job)
    except StorageError as error:
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageError(f"{error}; make room, then run the same command again") from error
        raise


@dataclass(frozen=True)
class _Job:
    """What the two sides of a holdout have in common."""

    sources: list[Source]
    unit_bytes: int
    engine: Callable[[], Engine]
    skip_bad: bool
    progress: Callable[[Progress], None] | None


def _open_journal(folder: Folder) -> AbstractContextManager[Journal]:
    return (open_remote_journal if folder.is_remote else open_journal)(folder)


def _fill(journal: Journal, encoder: Encoder, job: _Job) -> Manifest:
    """Do what is left to do in the journal's folder, and in its holdout."""
    start, name = State.at_start(job.unit_bytes), journal.folder.name
    bare = tuple(Source(one.path, one.kind, one.size, one.version) for one in job.sources)
    plan = _manifest(encoder, bare, start)
    if earlier := journal.plan():
        planning.check_same(earlier, plan, name)
        if (journal.out / MANIFEST).exists():
            _check_skipped(earlier.skipped, job.skip_bad, name)
            journal.check_finished(earlier)
            _fill_holdout(journal, encoder, job, earlier)
            return earlier
    journal.claim()
    state = journal.state() or start
    _check_skipped(state.skipped, job.skip_bad, name)
    if state.tapes or not state.shards:  # or else only the manifest is left to write
        state = _run(encoder, plan, state, journal, job)
    manifest = _manifest(encoder, counted(bare, journal.work, state), state)
    _fill_holdout(journal, encoder, job, manifest)  # first, as a manifest says that all is done
    journal.finish(manifest)
    return manifest


def _fill_holdout(journal: Journal, encoder: Encoder, job: _Job, rest: Manifest) -> None:
    """Read the inputs again, for the documents that were set aside. None is tokenized twice."""
    if encoder.settings.is_holdout is not False:
        return

    def report(progress: Progress) -> None:
        if job.progress:
            documents, tokens = progress.documents + rest.documents, progress.tokens + rest.tokens
            job.progress(replace(progress, documents=documents, tokens=tokens))

    held = replace(encoder, settings=replace(encoder.settings, is_holdout=True))
    with _open_journal(journal.folder.inside(HOLDOUT)) as other:
        if not _fill(other, held, replace(job, progress=report)).documents:
            _log.warning("no document fell into %r; set a larger share aside", other.folder.name)


def _manifest(encoder: Encoder, sources: tuple[Source, ...], state: State) -> Manifest:
    counts = (state.documents, state.tokens, state.duplicates, state.skipped, state.shards)
    tokenizer = encoder.tokenizer
    return Manifest(tokenizer.fingerprint, tokenizer.vocab_size, encoder.settings, sources, *counts)


def manifest_in(folder: Folder) -> Manifest:
    """That of a finished folder, here or remote."""
    return validated(json.loads(folder.read(MANIFEST) or b"{}"), Manifest, folder.place(MANIFEST))


def read_skipped(folder: Folder) -> Iterator[BadRecord]:
    return (BadRecord(**json.loads(line)) for line in io.BytesIO(folder.read(SKIPPED) or b""))


def _run(encoder: Encoder, plan: Manifest, state: State, journal: Journal, job: _Job) -> State:
    """Go on from `state` until every shard is written."""
    engine, settings = job.engine(), plan.settings
    spills = _choose_spills(plan, state, engine, journal)
    units = scan(
        encoder,
        job.sources,
        field=encoder.field,
        engine=engine,
        skip_bad=job.skip_bad,
        start=state.position,
        unit_bytes=state.unit_bytes,
        keep=spills.keep if spills.always or isinstance(engine, LocalEngine) else None,
        sift=encoder.sift if settings.holdout else None,
        quiet=bool(settings.is_holdout),
    )
    total = sum(source.size for source in plan.inputs)
    allowance = CHECKPOINT_UNITS * engine.workers * state.unit_bytes
    unsaved, saved_at = 0, time.monotonic()

    def report(state: State) -> None:
        # With a holdout, each of the two readings counts for half.
        done = (state.bytes_done + total * bool(settings.is_holdout)) // (
            2 if settings.holdout else 1
        )
        if job.progress:
            job.progress(Progress(done, total, state.documents, state.tokens))

    with journal.writing(plan, spills, state) as writer, closing(units):
        report(state)
        for unit in units:
            writer.add(unit)
            unsaved += unit.size
            if unsaved >= allowance or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                journal.save(writer.state)
                unsaved, saved_at = 0, time.monotonic()
            report(writer.state)
        if not writer.state.tokens and not settings.is_holdout:
            first = next(read_skipped(Folder(journal.work)), None)
            cause = "the input is empty" + ", or all of it is held out" * bool(settings.holdout)
            raise InputError(f"every record is bad: {first}" if first else cause)
        writer.close()
        if spills.always:
            assemble(writer, spills, engine, journal)
    return writer.state


def _choose_spills(plan: Manifest, state: State, engine: Engine, journal: Journal) -> Spills:
    """Leave the shards to the workers, unless one writer keeps up or they lack the folder."""
    folder = journal.folder
    always = must = folder.is_remote or EXCERPTS in state.tapes
    if must or not isinstance(engine, LocalEngine) or engine.workers > _WRITER_THREADS:
        always = set(engine.everywhere(partial(folder.read, OWNER))) == {journal.token}
        if not always and must:
            raise StorageError(f"not every node sees {folder.name}, where the workers must write")
        if not always:
            _log.warning("not every node sees %r, so all ids come to this machine", folder.name)
    run = xxhash.xxh3_64_hexdigest(ascii((plan, state.unit_bytes, always)).encode())
    return Spills(folder, plan.settings, run, always)


def _check_options(
    field: str | None, tokens: int, chat: bool, date: datetime.date | None, holdout: float | None
) -> None:
    if holdout is not None and not 0 <= holdout < 1:
        raise InputError(f"holdout is a share of the documents, such as 0.01, and not {holdout}")
    if not isinstance(field, str | None) or not isinstance(date, datetime.date | None):
        raise TypeError("field must be a str, and date a datetime.date")
    if not 1 <= operator.index(tokens) < 1 << 62:
        raise InputError(f"a shard cannot hold {tokens} tokens")
    if date and not chat:
        raise switch_error("the date is for chat templates", "--chat")


def _check_skipped(skipped: int, skip_bad: bool, out: str) -> None:
    if skipped and not skip_bad:
        raise switch_error(f"{out} holds a run that skipped bad records", "--skip-bad")
