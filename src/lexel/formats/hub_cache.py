"""What the hub's cache holds of a model, and whether that is enough to do without the hub."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lexel._support.files import read_json, read_text, write_bytes, write_json
from lexel.errors import LexelError, StorageError
from lexel.formats.hf import folder as files
from lexel.formats.hf.folder import Choose

COMMIT = re.compile("[0-9a-f]{40}")

_OWN_LISTINGS, _CLIENTS_LISTINGS = "lexel", "trees"
# transformers does without these, so a cache that it filled may lack them.
_DISPENSABLE = (files.GENERATION, files.MODEL_CONFIG, files.TOKEN_MAP, files.TEMPLATE_JSON)


@dataclass(frozen=True)
class Snapshot:
    """One commit of a model in the cache."""

    root: Path
    commit: str

    @classmethod
    def of(cls, root: Path, revision: str) -> "Snapshot | None":
        """The commit that `revision` meant when it was last fetched."""
        with suppress(LexelError):
            if not COMMIT.fullmatch(revision):
                revision = read_text(root / "refs" / revision).strip()
        return cls(root, revision) if COMMIT.fullmatch(revision) else None

    @property
    def folder(self) -> Path:
        return self.root / "snapshots" / self.commit

    def listing(self) -> list[str] | None:
        """All the files of the commit, if Lexel or the hub's client has noted them."""
        for kind in (_OWN_LISTINGS, _CLIENTS_LISTINGS):
            with suppress(LexelError, LookupError, TypeError):
                return list(map(str, read_json(self.root / kind / f"{self.commit}.json")["files"]))
        return None

    def note(self, listing: Sequence[str]) -> None:
        with suppress(LexelError):  # a cache that is whole may be read-only
            if self.listing() is None:
                write_json(self.root / _OWN_LISTINGS / f"{self.commit}.json", {"files": listing})

    def name_as(self, revision: str) -> None:
        with suppress(LexelError):
            if revision != self.commit:
                write_bytes(self.root / "refs" / revision, self.commit.encode())

    def lacking(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not (self.folder / name).is_file()]

    def offline(self, choose: Choose, model: str, why: str) -> Sequence[str] | None:
        """The chosen files that are here; None if there is none. A lack is never passed over."""
        listing = self.listing()
        found = (path for path in self.folder.rglob("*") if path.is_file())
        here = sorted(path.relative_to(self.folder).as_posix() for path in found)
        try:
            wanted = choose(listing or here)
        except LexelError:
            if listing:
                raise
            return None
        lacking = self.lacking(wanted)
        if not (present := [name for name in wanted if name not in lacking]):
            return None
        needed = [name for name in lacking if PurePosixPath(name).name not in _DISPENSABLE]
        if not listing:
            unknown = self._never_asked_for(wanted)
            lacking += unknown
            # A vocabulary with no settings at all is what `tokenizers` leaves in the cache.
            if all(PurePosixPath(name).name in files.VOCABULARY_FILES for name in present):
                needed += [name for name in unknown if name.endswith(files.CONFIG)]
        lacks = f"the hub's cache {'lacks' if listing else 'may lack'}"
        if needed:
            raise StorageError(
                f"{lacks} {', '.join(needed)} of {model}, and {why}; "
                f"to use just what is there, load {self.folder}"
            )
        if lacking:
            message = "%s %s of %s, and %s; going on without"
            logging.getLogger(__name__).warning(message, lacks, ", ".join(lacking), model, why)
        return present

    def _never_asked_for(self, wanted: Sequence[str]) -> list[str]:
        """A vocabulary's chief settings that are neither here nor known not to exist."""
        paths = (path for path in map(PurePosixPath, wanted) if path.name in files.VOCABULARY_FILES)
        names = {str(p.with_name(name)) for p in paths for name in (files.CONFIG, files.TEMPLATE)}
        absent = self.root / ".no_exist" / self.commit
        return [name for name in self.lacking(sorted(names)) if not (absent / name).exists()]
