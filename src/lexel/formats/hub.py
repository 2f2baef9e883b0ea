"""Fetching a model's files from the Hugging Face hub, through the hub's own cache."""

import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, model_info, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from lexel._support.files import write_bytes
from lexel.errors import InputError, LexelError, NotFoundError, StorageError, first_line
from lexel.formats.hf.folder import FALLBACKS, HUB_FILES, TOKENIZER

TIMEOUT_SECONDS = 10


def fetch(
    model: str, revision: str | None, patterns: Sequence[str], options: Mapping[str, Any]
) -> Path:
    """The folder of `model`'s files that match. If the hub gives none, the cached one serves."""
    download = partial(snapshot_download, model, revision=revision, **options)

    def snapshot(**more: Any) -> Path:
        first = _without_fallbacks(patterns, lambda name: name in patterns)
        folder = Path(download(allow_patterns=first, **more))
        needed = _without_fallbacks(patterns, lambda name: (folder / name).exists())
        return folder if needed == first else Path(download(allow_patterns=needed, **more))

    cached = None if options.get("force_download") else _cached(snapshot, patterns)
    try:
        if options.get("local_files_only"):
            raise errors.OfflineModeIsEnabled
        with _quiet_unless_watched():
            # snapshot_download would wait for ever on a silent hub; this call gives up.
            token = options.get("token")
            info = model_info(model, revision=revision, timeout=TIMEOUT_SECONDS, token=token)
            if not (info.sha and info.siblings):  # the hub lists no files of a huge repository
                return snapshot(tqdm_class=_Progress)
            names = [file.rfilename for file in info.siblings]
            needed = _without_fallbacks(patterns, lambda name: name in names)
            if not (wanted := [name for name in names if any(fnmatch(name, p) for p in needed)]):
                what = "tokenizer files" if patterns is HUB_FILES else " or ".join(patterns)
                raise NotFoundError(f"{model} on the hub has no {what}")
            return _download(model, revision or "main", info.sha, wanted, options)
    # The hub's client raises its HTTP library's errors, and that library changes between versions.
    except Exception as error:
        if cached is None or isinstance(error, errors.RevisionNotFoundError):
            raise _explain(error, model, revision) from error
        return cached


def _without_fallbacks(patterns: Sequence[str], exists: Callable[[str], bool]) -> list[str]:
    """`patterns`, less the files that a `tokenizer.json` which they name makes needless."""
    found = [name for name in patterns if name.endswith(TOKENIZER) and exists(name)]
    needless = {name.removesuffix(TOKENIZER) + other for name in found for other in FALLBACKS}
    return [pattern for pattern in patterns if pattern not in needless]


def _download(
    model: str, revision: str, commit: str, names: Sequence[str], options: Mapping[str, Any]
) -> Path:
    """Fetch by name what the cache lacks, since a mirror may not serve the repository's tree."""
    get = partial(hf_hub_download, model, revision=commit, tqdm_class=_Progress, **options)
    with ThreadPoolExecutor(8) as pool:
        first, *_ = pool.map(get, names)
    folder = Path(first).parents[names[0].count("/")]
    # Offline, the cache answers by this file. Written last, it never leads to half a download.
    ref = folder.parents[1] / "refs" / revision
    with suppress(LexelError):  # a cache that is whole may be read-only
        if revision != commit:
            write_bytes(ref, commit.encode())
    return folder


def _cached(snapshot: Callable[..., Path], patterns: Sequence[str]) -> Path | None:
    try:
        folder = snapshot(local_files_only=True)
        return folder if any(any(folder.glob(pattern)) for pattern in patterns) else None
    except (OSError, ValueError):
        return None


def _explain(error: Exception, model: str, revision: str | None) -> LexelError:
    log_in = "log in with `hf auth login` or set HF_TOKEN"
    match error:
        case LexelError():
            return error
        case errors.HFValidationError():
            return InputError(f"{model} is not a file, a folder or a well-formed hub id")
        case errors.GatedRepoError():
            page = f"{constants.ENDPOINT}/{model}"
            return StorageError(f"{model} is gated: ask for access at {page}, then {log_in}")
        case errors.RepositoryNotFoundError():
            return NotFoundError(
                f"{model} is not a file, a folder or a model on the hub "
                f"(if it is a private model, {log_in})"
            )
        case errors.RevisionNotFoundError():
            return NotFoundError(f'{model} on the hub has no branch, tag or commit "{revision}"')
        case errors.OfflineModeIsEnabled():
            reason = "local_files_only or HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            reason = f"the hub refused access with HTTP {error.response.status_code}; {log_in}"
        case errors.HfHubHTTPError():
            reason = f"the hub answered HTTP {error.response.status_code}"
        case OSError(filename=str(filename)):
            return StorageError(f"cannot save {model} as {filename}: {error.strerror}")
        case _:
            reason = f"the hub cannot be reached: {first_line(error)}"
    return StorageError(f"{model} is not a file or a folder, nor in the hub's cache, and {reason}")


def _is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


class _Progress(tqdm):
    def __init__(self, *args: Any, **options: Any) -> None:
        options.update(leave=False, disable=options.get("disable") or not _is_watched())
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]


@contextmanager
def _quiet_unless_watched() -> Iterator[None]:
    """Keep the client's advice and retry notices out of logs and pipes."""
    handlers = [] if _is_watched() else list(logging.getLogger("huggingface_hub").handlers)

    def is_not_warning(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    for handler in handlers:
        handler.addFilter(is_not_warning)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_not_warning)
