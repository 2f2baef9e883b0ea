"""The output folder as any worker reaches it: at a path, or at the URL of an object store."""

import os
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from lexel._support.files import explained, replacing
from lexel.corpus.read.urls import is_remote, remote, server_of, without_password
from lexel.corpus.shards.manifest import UNFINISHED
from lexel.errors import InputError, NotFoundError, StorageError

_UPLOAD_BYTES = 16 << 20  # S3 takes 10,000 blocks, so this allows files of 160 GiB


class Folder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        # Or a path. It has its password, if any.
        self.url = os.path.expanduser(os.fspath(out).removeprefix("file://"))
        self.name = without_password(self.url) if is_remote(self.url) else self.url
        self.is_remote = is_remote(self.name)
        self._root = Path(self.name).absolute()  # a worker has another current folder
        if os.path.isfile(self.name):
            raise InputError(f"{out} is a file; name a folder for the shards")

    def place(self, name: str) -> str:
        return f"{self.name.rstrip('/')}/{name}"

    def inside(self, name: str) -> "Folder":
        return Folder(f"{self.url.rstrip('/')}/{name}")

    def make(self, name: str) -> None:
        """A folder within a remote one. A server needs that, whereas an object store has none."""
        if server_of(self.url):
            with self._remote("write") as (system, root):
                system.makedirs(f"{root}/{name}", exist_ok=True)

    def sizes(self) -> dict[str, int]:
        """The size of each file at the top of a remote folder."""
        with suppress(NotFoundError), self._remote("read") as (system, root):
            return {Path(one["name"]).name: one["size"] for one in system.ls(root, detail=True)}
        return {}

    def read(self, name: str) -> bytes | None:
        """A file's bytes, or None if there is no such file."""
        with suppress(NotFoundError), explained(self.place(name)):
            if not self.is_remote:
                return (self._root / name).read_bytes()
            with self._remote("read") as (system, root):
                return bytes(system.cat_file(f"{root}/{name}"))
        return None

    def write(self, name: str, data: bytes | bytearray, *, durable: bool = True) -> None:
        if self.is_remote:
            with self._remote("write") as (system, root):
                system.pipe_file(f"{root}/{name}", data)
        elif durable:
            with self.writing(name) as file:
                file.write(data)
        else:
            with explained(self.place(name), "write"):
                (self._root / name).write_bytes(data)

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """A file that appears whole once the block ends well, and not at all otherwise."""
        if self.is_remote and server_of(self.url):  # which can rename, unlike an object store
            with self._remote("write") as (system, root):
                partial = f"{root}/{UNFINISHED}/partial-{os.urandom(8).hex()}"
                with system.open(partial, "wb", _UPLOAD_BYTES) as file:
                    yield file
                system.mv(partial, f"{root}/{name}")
            return
        if self.is_remote:
            with self._remote("write") as (system, root):
                file = system.open(f"{root}/{name}", "wb", _UPLOAD_BYTES, autocommit=False)
                try:
                    with file:
                        yield file
                except BaseException:
                    file.discard()
                    raise
                file.commit()
            return
        staged = self._root / UNFINISHED / Path(name).name
        if not staged.parent.is_dir():  # or a node that joined late would keep the file to itself
            raise StorageError(f"cannot write {self._root}: it is not mounted on every node")
        with replacing(staged) as file:
            yield file
        with explained(self.place(name), "write"):
            staged.replace(self._root / name)

    def remove(self, names: Collection[str]) -> None:
        """Delete files or, at a URL, folders too. One that is gone already is no error."""
        if not self.is_remote:
            for name in names:
                with explained(self.place(name), "delete"):
                    (self._root / name).unlink(missing_ok=True)
            return
        with suppress(NotFoundError), self._remote("write") as (system, root):
            if paths := [f"{root}/{name}" for name in names]:
                system.rm(paths, recursive=UNFINISHED in names)

    def _remote(self, action: str) -> AbstractContextManager[tuple[Any, str]]:
        return remote(self.url, action, use_listings_cache=False)  # others write there too
