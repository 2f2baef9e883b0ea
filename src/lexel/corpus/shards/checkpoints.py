"""The output folder of a run: its lock, its checkpoints, and moving finished files into view.

Everything is written in `.unfinished/` first. A checkpoint syncs the files that a `State` names,
then replaces `state.json`, and only then moves closed shards out. So whenever the process dies,
each file is at least as long as the stored state says it is. `manifest.json` comes last.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lexel._support.files import explained, run_lock, sync
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.corpus.read.urls import remote, url_of, without_password
from lexel.corpus.shards import manifest as stored
from lexel.corpus.shards.manifest import HOLDOUT, MANIFEST, UNFINISHED, Manifest
from lexel.corpus.shards.output_folder import Folder
from lexel.corpus.shards.shard_files import SHARD_FILE, check_sizes
from lexel.corpus.shards.shard_writer import SKIPPED, State, Writer, lengths_file
from lexel.corpus.shards.spills import Spills
from lexel.errors import InputError, LexelError

PLAN, STATE, _LOCK = "plan.json", "state.json", "lock"
OWNER = f"{UNFINISHED}/owner"


def sources_beside(folder: Folder, inputs: Inputs, read_as: str | None) -> list[Source]:
    """The files that `inputs` name, less those that a run leaves in `folder`."""

    out = Path(folder.name).resolve()

    def is_output(path: Path) -> bool:
        return _is_output(path.name) and path.parent.resolve() in (out, out / HOLDOUT)

    sources = find_sources(inputs, read_as=read_as, ignore=is_output)
    if not folder.is_remote:
        return sources
    with remote(folder.url) as (system, root):  # as the sources spell it
        prefix = without_password(url_of(root, system, folder.url)).rstrip("/") + "/"
    prefixes = prefix, f"{prefix}{HOLDOUT}/"
    return [s for s in sources if not any(_is_output(s.path.removeprefix(p)) for p in prefixes)]


def _is_output(name: str) -> bool:
    is_ours = name in (MANIFEST, SKIPPED) or name.startswith(f"{UNFINISHED}/")
    return is_ours or bool(SHARD_FILE.fullmatch(name))


class Journal:
    """The record of one run: its plan, and its last checkpoint."""

    def __init__(self, folder: Folder, out: Path, syncer: ThreadPoolExecutor) -> None:
        self.folder, self.out, self.work = folder, out, out / UNFINISHED
        self.token = os.urandom(16)  # whoever reads this in `OWNER` has this run's folder
        self._syncer = syncer
        self._saving: Future[None] | None = None
        self._published = 0  # how many shards have been moved out

    def plan(self) -> Manifest | None:
        """What an earlier run set out to do, if there was one."""
        for path in (self.out / MANIFEST, self.work / PLAN):
            if path.exists():
                return stored.read_manifest(path)
        if stray := min(filter(_is_output, self._names()), default=None):
            raise InputError(
                f"{self.folder.name} has {stray} from elsewhere; choose another folder"
            )
        return None

    def check_finished(self, manifest: Manifest) -> None:
        for number in range(len(manifest.shards)):
            check_sizes(self.out, manifest, number)

    def claim(self) -> None:
        self.folder.write(OWNER, self.token, durable=False)

    def state(self) -> State | None:
        """The last checkpoint. Shards that it closed, but had no time to move, are moved now."""
        if not (self.work / STATE).exists():
            return None
        state = stored.read_stored(self.work / STATE, State)
        self._publish(state)
        return state

    @contextmanager
    def writing(self, plan: Manifest, spills: Spills, state: State) -> Iterator[Writer]:
        """A writer that goes on from `state`. However the block ends, its work is saved."""
        stored.write_stored(self.work / PLAN, plan)
        writer = Writer(self.work, spills, state)
        try:
            yield writer
        except BaseException:
            with suppress(LexelError, OSError):  # if this fails, the last checkpoint stands
                self.save(writer.state).result()
            if not writer.state.tokens:  # nothing is lost by freeing the folder for another run
                for name in (STATE, PLAN):
                    (self.work / name).unlink(missing_ok=True)
            raise
        self.save(replace(writer.state, tapes={})).result()  # which says that no more is to do

    def save(self, state: State) -> Future[None]:
        """Make `state` the checkpoint, in the background. Only one is written at a time."""
        if self._saving:
            self._saving.result()
        self._saving = self._syncer.submit(self._save, state)
        return self._saving

    def finish(self, manifest: Manifest) -> None:
        if manifest.skipped and (self.work / SKIPPED).exists():
            sync(self.work / SKIPPED)
            (self.work / SKIPPED).replace(self.out / SKIPPED)
        stored.write_stored(self.work / MANIFEST, manifest)
        (self.work / MANIFEST).replace(self.out / MANIFEST)

    def _names(self) -> list[str]:
        return os.listdir(self.out)

    def _save(self, state: State) -> None:
        closed = [name for shard in state.shards[self._published :] for name in shard.files]
        for name in [*closed, *state.tapes]:
            # A NumPy file is read again for its checksum, once its header is known.
            sync(self.work / name, uncache=not name.endswith(".npy"))
        stored.write_stored(self.work / STATE, state)
        self._publish(state)

    def _publish(self, state: State) -> None:
        """Move the closed shards out of `.unfinished/`."""
        for number in range(self._published, len(state.shards)):
            for name, contents in state.shards[number].files.items():
                if not SHARD_FILE.fullmatch(name):
                    raise stored.damaged(self.work / STATE)
                with suppress(FileNotFoundError):  # it was moved before the run stopped
                    (self.work / name).replace(self.out / name)
                moved = self.out / name
                if not moved.exists() or moved.stat().st_size != contents.size:
                    raise stored.damaged(moved)
            (self.work / lengths_file(number)).unlink(missing_ok=True)
        self._published = len(state.shards)


@contextmanager
def open_journal(folder: Folder) -> Iterator[Journal]:
    """The journal of a local folder, which no other run can use meanwhile."""
    out = Path(folder.name)
    work, is_new = out / UNFINISHED, not out.exists()
    with explained(out, "write"):
        work.mkdir(parents=True, exist_ok=True)
        with run_lock(work / _LOCK, out):
            try:
                with ThreadPoolExecutor(1, "lexel-sync") as syncer:
                    yield Journal(folder, out, syncer)
            finally:
                if (out / MANIFEST).exists() or not (work / PLAN).exists():
                    shutil.rmtree(work, ignore_errors=True)
                if is_new:
                    with suppress(OSError):
                        out.rmdir()
