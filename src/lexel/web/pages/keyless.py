"""What a browser can fetch before it has given the API key: the login form, styles and scripts."""

from functools import cache
from pathlib import Path

from django.apps import apps
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_safe

from lexel.web.access_control import browser_pass, pass_cookie, same_secret
from lexel.web.site import current_site

# Python's own table of types comes from the system, and is often wrong on Windows.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def login(request: HttpRequest) -> HttpResponse:
    api_key = current_site().api_key
    place = request.GET.get("next", "")
    response = HttpResponseRedirect(place if url_has_allowed_host_and_scheme(place, None) else "/")
    if api_key is None:
        return response
    tried = request.method == "POST"
    if not (tried and same_secret(request.POST.get("key", "").strip(), api_key)):
        return render(request, "login.html", {"wrong": tried})
    flags = {"httponly": True, "samesite": "Lax", "secure": request.is_secure()}
    response.set_cookie(pass_cookie(request.get_host()), browser_pass(api_key), **flags)
    return response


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
