"""The output folder of a run: its lock, its checkpoints, and moving finished files into view.

Everything is written in `.unfinished/` first. A checkpoint syncs the files that a `State` names,
then replaces `state.json`, and only then moves closed shards out. So whenever the process dies,
each file is at least as long as the stored state says it is. `manifest.json` comes last.
"""

import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from lexel._support.files import explained, sync
from lexel.corpus.shards import manifest as stored
from lexel.corpus.shards.manifest import MANIFEST, UNFINISHED, Manifest
from lexel.corpus.shards.shard_files import SHARD_FILE
from lexel.corpus.shards.shard_writer import SKIPPED, State, Writer, lengths_file
from lexel.errors import InputError, LexelError, StorageError

_PLAN, _STATE, _LOCK = "plan.json", "state.json", "lock"


def is_output(out: Path, path: Path) -> bool:
    """Whether `path` is one of the files that a run leaves in `out`."""
    is_named_so = path.name in (MANIFEST, SKIPPED) or bool(SHARD_FILE.fullmatch(path.name))
    return is_named_so and path.parent.resolve() == out.resolve()


class Journal:
    """The record of one run: its plan, and its last checkpoint."""

    def __init__(self, out: Path, syncer: ThreadPoolExecutor) -> None:
        self.out, self.work = out, out / UNFINISHED
        self._syncer = syncer
        self._saving: Future[None] | None = None
        self._published = 0  # how many shards have been moved out

    def plan(self) -> Manifest | None:
        """What an earlier run set out to do, if there was one."""
        for path in (self.out / MANIFEST, self.work / _PLAN):
            if path.exists():
                return stored.read_manifest(path)
        if stray := sorted(path.name for path in self.out.iterdir() if is_output(self.out, path)):
            raise InputError(f"{self.out} has {stray[0]} from elsewhere; choose another folder")
        return None

    def state(self) -> State | None:
        """The last checkpoint. Shards that it closed, but had no time to move, are moved now."""
        if not (self.work / _STATE).exists():
            return None
        state = stored.read_stored(self.work / _STATE, State)
        self._publish(state)
        return state

    @contextmanager
    def writing(self, plan: Manifest, state: State) -> Iterator[Writer]:
        """A writer that goes on from `state`. However the block ends, its work is saved."""
        stored.write_stored(self.work / _PLAN, plan)
        writer = Writer(self.work, plan.settings, state)
        try:
            yield writer
            writer.finish()
        except BaseException:
            with suppress(LexelError, OSError):  # if this fails, the last checkpoint stands
                self.save(writer.state).result()
            if not writer.state.tokens:  # nothing is lost by freeing the folder for another run
                for name in (_STATE, _PLAN):
                    (self.work / name).unlink(missing_ok=True)
            raise
        self.save(writer.state).result()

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

    def _save(self, state: State) -> None:
        closed = [name for shard in state.shards[self._published :] for name in shard.files]
        for name in [*closed, *state.tapes]:
            sync(self.work / name)
        stored.write_stored(self.work / _STATE, state)
        self._publish(state)

    def _publish(self, state: State) -> None:
        """Move the closed shards out of `.unfinished/`."""
        for number in range(self._published, len(state.shards)):
            for name, contents in state.shards[number].files.items():
                if not SHARD_FILE.fullmatch(name):
                    raise stored.damaged(self.work / _STATE)
                with suppress(FileNotFoundError):  # it was moved before the run stopped
                    (self.work / name).replace(self.out / name)
                moved = self.out / name
                if not moved.exists() or moved.stat().st_size != contents.size:
                    raise stored.damaged(moved)
            (self.work / lengths_file(number)).unlink(missing_ok=True)
        self._published = len(state.shards)


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """The journal of `out`, which no other run can use meanwhile."""
    from filelock import FileLock, Timeout

    work, is_new = out / UNFINISHED, not out.exists()
    with explained(out, "write"):
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(work / _LOCK).acquire(blocking=False)
        except Timeout:
            raise StorageError(f"another run is writing to {out}; wait for it or stop it") from None
        with lock:
            try:
                with ThreadPoolExecutor(1, "lexel-sync") as syncer:
                    yield Journal(out, syncer)
            finally:
                if (out / MANIFEST).exists() or not (work / _PLAN).exists():
                    shutil.rmtree(work, ignore_errors=True)
                if is_new:
                    with suppress(OSError):
                        out.rmdir()
