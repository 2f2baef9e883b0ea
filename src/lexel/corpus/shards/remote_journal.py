"""The journal of a folder in an object store, which has no locks and no way to append.

The journal is kept in a temporary folder, and each checkpoint is copied to the store: first what
each append-only file has gained, as an object named for its offset, and then `state.json`.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lexel._support.files import explained
from lexel.corpus.shards.checkpoints import OWNER, PLAN, STATE, Journal
from lexel.corpus.shards.manifest import MANIFEST, UNFINISHED, Manifest, damaged, write_stored
from lexel.corpus.shards.output_folder import Folder
from lexel.corpus.shards.shard_writer import SKIPPED, State
from lexel.errors import LexelError, StorageError


class RemoteJournal(Journal):
    def __init__(self, folder: Folder, out: Path, syncer: ThreadPoolExecutor) -> None:
        super().__init__(folder, out, syncer)
        self.work.mkdir()
        self._sent: dict[str, int] = {}  # how much of each append-only file the store has

    def plan(self) -> Manifest | None:
        self._fetch(MANIFEST)
        self._fetch(f"{UNFINISHED}/{PLAN}")
        return super().plan()

    def check_finished(self, manifest: Manifest | State) -> None:
        sizes = self.folder.sizes()
        for shard in manifest.shards:
            for name, contents in shard.files.items():
                if sizes.get(name) != contents.size:
                    raise damaged(self.folder.place(name))

    def claim(self) -> None:
        self.folder.make(UNFINISHED)
        super().claim()

    def state(self) -> State | None:
        self._fetch(f"{UNFINISHED}/{STATE}")
        if state := super().state():
            self.check_finished(state)
            for name, contents in state.tapes.items():
                with (self.work / Path(name).name).open("wb") as file:
                    while file.tell() < contents.size:
                        if not (data := self.folder.read(key := _key(name, file.tell()))):
                            raise damaged(self.folder.place(key))
                        file.write(data)
                self._sent[name] = contents.size
        return state

    def finish(self, manifest: Manifest) -> None:
        super().finish(manifest)
        for name in [SKIPPED, MANIFEST] if manifest.skipped else [MANIFEST]:
            self._send(name)
        self.folder.remove([UNFINISHED])

    def _names(self) -> list[str]:
        return list(self.folder.sizes())

    def _save(self, state: State) -> None:
        if self.folder.read(OWNER) != self.token:
            raise StorageError(f"another run has taken over {self.folder.name}")
        if not state.tapes:  # a run that resumes needs the last state that names its files
            return
        if not self._sent:
            self._send(f"{UNFINISHED}/{PLAN}")
        for name, contents in state.tapes.items():
            with (self.work / name).open("rb") as file:
                file.seek(sent := self._sent.get(name, 0))
                if contents.size > sent:
                    self.folder.write(_key(name, sent), file.read(contents.size - sent))
            self._sent[name] = contents.size
        write_stored(self.work / STATE, state)
        self._send(f"{UNFINISHED}/{STATE}")

    def _publish(self, state: State) -> None:
        """The workers write each shard to its place."""

    def _fetch(self, name: str) -> None:
        if (data := self.folder.read(name)) is not None:
            (self.out / name).write_bytes(data)

    def _send(self, name: str) -> None:
        self.folder.write(name, (self.out / name).read_bytes())


def _key(name: str, offset: int) -> str:
    return f"{UNFINISHED}/{name}-from-{offset}"


@contextmanager
def open_remote_journal(folder: Folder) -> Iterator[Journal]:
    with TemporaryDirectory(prefix="lexel-") as out, explained(out, "write"):
        try:
            with ThreadPoolExecutor(1, "lexel-sync") as syncer:
                yield (journal := RemoteJournal(folder, Path(out), syncer))
        finally:
            with suppress(LexelError):  # the error that ended the run says more
                is_ours = folder.read(OWNER) == journal.token
                if (is_ours and not (journal.work / PLAN).exists()) or MANIFEST in folder.sizes():
                    folder.remove([UNFINISHED])
