"""Starting the server: its address, Django's settings and database, and uvicorn."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import django
import uvicorn
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from lexel._support.files import explained
from lexel.errors import InputError, StorageError, UnsupportedError
from lexel.web.access_control import AccessControl, is_loopback
from lexel.web.request_limits import MAX_BODY_BYTES
from lexel.web.site import Site

_SECONDS_TO_STOP = 0.4
_INTERRUPTED = 130
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "loggers": {
        name: {"handlers": ["stderr"], "propagate": False}
        for name in ("django", "uvicorn", "lexel.web")
    },
}


def listen(host: str, port: int, api_key: str | None) -> socket.socket:
    """Take the address now, so that a port in use is reported before the model is loaded."""
    if api_key is not None and not (api_key and all("!" <= c <= "~" for c in api_key)):
        raise InputError("the API key must be ASCII letters, digits or punctuation, with no spaces")
    if api_key is None and not is_loopback(host):
        raise InputError(
            f"other machines could reach {host!r}, so it needs --api-key (or LEXEL_API_KEY)"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with explained(f"{host} port {port}", "listen on"):
        return socket.create_server((host.strip("[]"), port), family=family)


def set_up(data_dir: Path | None) -> None:
    """Configure Django, which a process can do once, and bring the database up to date."""
    settings.configure(
        ALLOWED_HOSTS=["*"],  # AccessControl checks the host, before the body is read
        APPEND_SLASH=False,
        CSRF_COOKIE_NAME="lexel_csrf",  # cookies are shared by all the ports of a host
        CSRF_FAILURE_VIEW="lexel.web.refusals.csrf_failure",
        DATA_UPLOAD_MAX_MEMORY_SIZE=MAX_BODY_BYTES,
        DATABASES={"default": _database(data_dir or _default_folder())},
        DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
        INSTALLED_APPS=["django_htmx", "lexel.web"],
        LOGGING=_LOGGING,
        MIDDLEWARE=[
            "lexel.web.refusals.RefusalMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django_htmx.middleware.HtmxMiddleware",
        ],
        ROOT_URLCONF="lexel.web.urls",
        SECRET_KEY=secrets.token_hex(),  # nothing that is signed outlives the process
        STATIC_URL="/static/",
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.jinja2.Jinja2",
                "APP_DIRS": True,
                "OPTIONS": {"environment": "lexel.web.pages.markup.environment"},
            }
        ],
        TIME_ZONE=None,  # or Django changes the process's zone, and with it the date in prompts
        USE_I18N=False,
    )
    django.setup()
    _migrate()


def _default_folder() -> Path:
    base = {
        "win32": os.environ.get("APPDATA") or "~/AppData/Roaming",
        "darwin": "~/Library/Application Support",
    }.get(sys.platform, os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(base, "lexel")


def _database(folder: Path) -> dict[str, Any]:
    # With these two, and no write-ahead log, a deleted conversation leaves no trace in any file.
    pragmas = "PRAGMA secure_delete = ON; PRAGMA journal_mode = DELETE"
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": folder.expanduser().absolute() / "conversations.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas},
    }


def _migrate() -> None:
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


def serve(site: Site, listener: socket.socket) -> None:
    """Answer requests until a signal ends the process."""
    settings.LEXEL_SITE = site
    application = AccessControl(ASGIHandler(), site.api_key)
    config = uvicorn.Config(
        application, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False
    )
    _Server(config, site).run([listener])


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, site: Site) -> None:
        super().__init__(config)
        self._threads = (site.model_thread, site.voice.model_thread)
        self._status = 0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._status = _INTERRUPTED if sig == signal.SIGINT else 0
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Let each request end and save what it has, but wait for no model and no slow client."""
        from lexel.web.pages import replies  # its models need Django to be set up

        for server in self.servers:
            server.close()
        await asyncio.to_thread(replies.save_all)
        for thread in self._threads:
            thread.abandon_all()
        if requests := self.server_state.tasks:
            await asyncio.wait(requests, timeout=_SECONDS_TO_STOP)
        # Python would wait for the models' threads, and then take a second to unload the model.
        os._exit(self._status)
