"""The pages' styles and scripts, and htmx from the package that ships it."""

from functools import cache
from pathlib import Path

from django.apps import apps
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

# Python's own table of types comes from the system, and is often wrong on Windows.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@require_safe
def asset(request: HttpRequest, name: str) -> HttpResponse:
    if (path := _files().get(name)) is None:
        return HttpResponse(status=404)
    return HttpResponse(path.read_bytes(), content_type=f"{_TYPES[path.suffix]}; charset=utf-8")


@cache
def _files() -> dict[str, Path]:
    """Every asset by name. A request's name is only looked up here, and never used as a path."""
    folders = (Path(app.path, "static") for app in apps.get_app_configs())
    return {
        path.relative_to(folder).as_posix(): path
        for folder in folders
        for path in folder.rglob("*")
        if path.suffix in _TYPES
    }
