"""Who may call the server, and with how much."""

import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import openai
import pytest
from playwright.sync_api import expect

from lexel.web.request_limits import MAX_AUDIO_BYTES, MAX_BODY_BYTES
from tests.material import SMOLLM3, hub_folder
from tests.web.servers import refusal_to_start, running

KEY = "correct-horse"
PROMPT = {"prompt": "Hi"}


@pytest.fixture(scope="module")
def keyed(private_cache, tmp_path_factory):
    arguments = ["-t", hub_folder(SMOLLM3), "--api-key", KEY]
    with running(tmp_path_factory.mktemp("keyed"), *arguments) as server:
        yield server


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:3000", "127.0.0.1:1", "[::1]:3000"])
def test_loopback_names_are_answered(bare, host):
    assert bare.call("/tokenize", PROMPT, {"Host": host}).status == 200


@pytest.mark.parametrize("path", ["/health", "/playground", "/static/lexel/base.css"])
@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "127.0.0.1.test", ""])
def test_other_names_are_not(bare, host, path):
    assert bare.call(path, headers={"Host": host}).refusal() == (403, "host_not_allowed")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_other_sites_are_refused(bare, headers):
    assert bare.call("/tokenize", PROMPT, headers).refusal() == (403, "origin_not_allowed")


def test_a_page_of_another_site_can_link_but_not_call(bare, page):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                f'<!doctype html><a href="{bare.url}/playground">link</a>'
                f'<form method="post" action="{bare.url}/tokenize" enctype="text/plain">'
                """<input name='{"prompt": "' value='"}'><button>post</button></form>""".encode()
            )

    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{other.server_port}")
            page.get_by_text("post").click()
            expect(page.locator("body")).to_contain_text("origin_not_allowed")
            page.go_back()
            page.get_by_text("link").click()
            expect(page.locator(".token").first).to_be_visible()
        finally:
            other.shutdown()


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/playground"), ("POST", "/chat/{}/ask"), ("DELETE", "/chat/{}")],
)
def test_the_pages_routes_need_their_csrf_token(bare, method, path):
    response = bare.call(path.format(uuid4()), "question=Hi", method=method)
    assert response.refusal() == (403, "csrf_failed")


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/tokenize", MAX_BODY_BYTES), ("/v1/audio/transcriptions", MAX_AUDIO_BYTES)],
)
def test_a_large_body_is_refused_before_it_is_sent(bare, path, limit):
    response = bare.call(path, "", {"Content-Length": str(limit + 1)})
    assert response.refusal() == (413, "request_too_large") and f"{limit:,}" in response.text


def test_a_body_without_a_length_is_refused_before_it_ends(bare):
    with closing(bare.connect()) as connection:
        connection.putrequest("POST", "/tokenize")
        connection.putheader("Transfer-Encoding", "chunked")
        connection.endheaders()
        connection.send(b"%x\r\n%s\r\n" % (MAX_BODY_BYTES + 1, b" " * (MAX_BODY_BYTES + 1)))
        assert connection.getresponse().status == 413


def test_a_body_at_the_limit_is_served(bare):
    assert bare.call("/tokenize", '{"prompt": "Hi"}'.ljust(MAX_BODY_BYTES)).json()["count"] == 1


def test_wrong_routes_get_openais_shape_or_a_page(bare):
    assert bare.call("/v1/embeddings", {}).refusal() == (404, None)
    assert bare.call("/static/../server.py").refusal()[0] == 404
    wrong_method = bare.call("/tokenize")
    assert wrong_method.refusal() == (405, None) and wrong_method.headers["Allow"] == "POST"
    page = bare.call("/%3Cb%3E", headers={"Accept": "text/html"})
    assert page.status == 404 and "/&lt;b&gt;" in page.text
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer"},
        {"Authorization": f"Bearer {KEY}x"},
        {"Authorization": "Bearer \xe9"},
        {"Cookie": f"lexel_pass={KEY}"},
    ],
)
def test_with_a_key_nothing_is_served_without_it(keyed, headers):
    assert keyed.call("/tokenize", PROMPT, headers).refusal() == (401, "invalid_api_key")
    for path in ("/v1/models", "/chat", "/playground"):
        assert keyed.call(path, headers=headers).refusal() == (401, "invalid_api_key")
    assert keyed.call("/static/../chat", headers=headers).status == 404


def test_the_key_opens_the_api_under_any_name(keyed):
    assert keyed.call("/health").status == 200
    assert keyed.client(KEY).models.list().data == []
    with pytest.raises(openai.AuthenticationError):
        keyed.client("wrong").models.list()
    headers = {"Authorization": f"Bearer {KEY}", "Host": "desk.test:3000"}
    assert keyed.call("/tokenize", PROMPT, headers).status == 200


def test_a_browser_signs_in_with_the_key(keyed, page):
    page.goto(keyed.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the key.")).to_be_visible()
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator(".token").first).to_be_visible()
    assert KEY not in str(page.context.cookies())


def test_each_server_has_its_own_sign_in_and_a_lost_one_keeps_the_text(keyed, page, tmp_path):
    def sign_in(key):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator(".token").first).to_be_visible()

    with running(tmp_path, "--api-key", "other", "-t", "lexel-52k") as other:
        for server, key in ((keyed, KEY), (other, "other")):
            page.goto(f"{server.url}/login?next=//{other.url.partition('//')[2]}/health")
            sign_in(key)
    page.goto(f"{keyed.url}/playground/conversation")
    expect(page.locator(".token").first).to_be_visible()
    page.context.clear_cookies(name=f"lexel_pass_{keyed.port}")
    page.get_by_role("textbox").fill('[{"role": "user", "content": "Mine"}]')
    page.get_by_text("Sign in again").click()
    sign_in(KEY)
    expect(page.locator(".tokens")).to_contain_text("Mine")


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_another_address_needs_a_key(tmp_path, host):
    assert "--api-key" in refusal_to_start(tmp_path, "--host", host)


def test_an_empty_key_is_no_key(tmp_path):
    assert "API key must be" in refusal_to_start(tmp_path, "--api-key", "")


def test_a_port_in_use_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in refusal_to_start(tmp_path, "--port", port)
