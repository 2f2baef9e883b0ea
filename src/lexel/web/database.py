"""Where conversations are saved, and bringing that file up to date."""

import os
import sys
from pathlib import Path
from typing import Any

from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from lexel._support.files import explained
from lexel.errors import StorageError, UnsupportedError

FILE_NAME = "conversations.sqlite3"


def default_folder() -> Path:
    base = {
        "win32": os.environ.get("APPDATA") or "~/AppData/Roaming",
        "darwin": "~/Library/Application Support",
    }.get(sys.platform, os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(base, "lexel")


def database_settings(folder: Path) -> dict[str, Any]:
    # With these two, and no write-ahead log, a deleted conversation leaves no trace in any file.
    pragmas = "PRAGMA secure_delete = ON; PRAGMA journal_mode = DELETE"
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder.expanduser().absolute() / FILE_NAME,
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas},
    }


def migrate() -> None:
    """Create the database, readable by its owner alone, or apply the migrations that it lacks."""
    path = connection.settings_dict["NAME"]
    with explained(path, "write"):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    try:
        executor = MigrationExecutor(connection)
        if set(executor.loader.applied_migrations) - set(executor.loader.disk_migrations):
            raise UnsupportedError(
                f"{path} was written by a newer Lexel; upgrade, or choose another --data-dir"
            )
        executor.migrate(executor.loader.graph.leaf_nodes())
    except DatabaseError as error:
        message = f"cannot open {path}: {error}; move it away, or choose another --data-dir"
        raise StorageError(message) from error
    finally:
        connection.close()
