"""Fetching a model's files from the Hugging Face hub, through the hub's own cache."""

import logging
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, list_repo_files, model_info
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import tqdm

from lexel.errors import InputError, LexelError, NotFoundError, StorageError, first_line
from lexel.formats.hf.folder import Choose
from lexel.formats.hub_cache import COMMIT, Snapshot

TIMEOUT_SECONDS = 10
PATIENCE_SECONDS = 15  # with a hub that asks to be called again later

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"


def fetch(
    model: str, revision: str | None, choose: Choose, options: Mapping[str, Any]
) -> tuple[Path, Sequence[str]]:
    """The folder and the names of the chosen files. If the hub fails, its cache serves."""
    revision = revision or "main"
    cached = None
    try:
        cache = Path(options.get("cache_dir") or constants.HF_HUB_CACHE).expanduser().resolve()
        root = cache / repo_folder_name(repo_id=model, repo_type="model")
        cached = None if options.get("force_download") else Snapshot.of(root, revision)
        # A commit never changes, so there is nothing to ask.
        if cached and cached.commit == revision and (names := cached.listing()):
            wanted = choose(names)
            if not cached.lacking(wanted):
                return cached.folder, wanted
        if options.get("local_files_only"):
            raise errors.OfflineModeIsEnabled
        with _quiet_unless_watched():
            commit, names = _listing(model, revision, options.get("token"))
            snapshot, wanted = Snapshot(root, commit), choose(names)
            # By name, since a mirror may not serve the repository's tree.
            get = partial(hf_hub_download, model, revision=commit, tqdm_class=_Progress, **options)
            snapshot.note(names)
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(get, wanted))
        snapshot.name_as(revision)  # last, so that it never leads to half a download
        return snapshot.folder, wanted
    except LexelError:
        raise
    # The hub's client raises its HTTP library's errors, and that library changes between versions.
    except Exception as error:
        is_gone = isinstance(error, errors.RevisionNotFoundError)
        if cached and not is_gone and (present := cached.offline(choose, model, _reason(error))):
            return cached.folder, present
        raise _explain(error, model, revision) from error


def _listing(model: str, revision: str, token: str | bool | None) -> tuple[str, list[str]]:
    """The commit that `revision` means now, and its files."""
    waited = 0.0
    while True:
        try:
            # Most of the client's calls would wait for ever on a silent hub; this one gives up.
            info = model_info(model, revision=revision, timeout=TIMEOUT_SECONDS, token=token)
            break
        except errors.HfHubHTTPError as error:
            wait = max(_wait_asked(error.response.headers), waited, 1)
            waited += wait
            if error.response.status_code != 429 or waited > PATIENCE_SECONDS:
                raise
            time.sleep(wait)
    if not (info.sha and COMMIT.fullmatch(info.sha)):
        raise ValueError("its answer names no commit")
    names = [file.rfilename for file in info.siblings or ()]
    # That call lists no files of a huge repository.
    return info.sha, names or list_repo_files(model, revision=info.sha, token=token)


def _wait_asked(headers: Mapping[str, str]) -> int:
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds if limit and not limit.remaining else 0


def _explain(error: Exception, model: str, revision: str) -> LexelError:
    match error:
        case errors.HFValidationError():
            return InputError(f"{model} is not a file, a folder or a well-formed hub id")
        case errors.GatedRepoError():
            page = f"{constants.ENDPOINT}/{model}"
            return StorageError(f"{model} is gated: ask for access at {page}, then {_LOG_IN}")
        case errors.RepositoryNotFoundError():
            return NotFoundError(
                f"{model} is not a file, a folder or a model on the hub "
                f"(if it is a private model, {_LOG_IN})"
            )
        case errors.RevisionNotFoundError():
            return NotFoundError(f'{model} on the hub has no branch, tag or commit "{revision}"')
        case OSError(filename=str(filename)):
            return StorageError(f"cannot save {model} as {filename}: {error.strerror}")
    return StorageError(
        f"{model} is not a file or a folder, nor in the hub's cache, and {_reason(error)}"
    )


def _reason(error: Exception) -> str:
    match error:
        case errors.OfflineModeIsEnabled():
            return "local_files_only or HF_HUB_OFFLINE is set"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return f"the hub refused access with HTTP {error.response.status_code}; {_LOG_IN}"
        case errors.HfHubHTTPError():
            return f"the hub answered HTTP {error.response.status_code}"
        case OSError(filename=str(filename)):
            return f"{filename} cannot be written"
    return f"the hub cannot be reached: {first_line(error)}"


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
