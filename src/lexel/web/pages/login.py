"""Where a browser gives the API key, once."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from lexel.web.access_control import PASS_COOKIE, browser_pass, same_secret
from lexel.web.site import current_site


def login(request: HttpRequest) -> HttpResponse:
    api_key = current_site().api_key
    if api_key is None:
        return redirect("home")
    tried = request.method == "POST"
    if not (tried and same_secret(request.POST.get("key", "").strip(), api_key)):
        return render(request, "login.html", {"wrong": tried})
    response = redirect("home")
    response.set_cookie(
        PASS_COOKIE,
        browser_pass(api_key),
        httponly=True,
        samesite="Lax",
        secure=request.is_secure(),
    )
    return response
