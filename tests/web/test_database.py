"""Saved conversations outlive a crash, a Ctrl-C and an upgrade."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import openai
import pytest
from playwright.sync_api import expect

from tests.material import ROOT
from tests.web.parrot import ENDLESS, STUCK
from tests.web.servers import PARROT, refusal_to_start, running, wait_for
from tests.web.users import complete, send

STORED = ROOT / "tests" / "stored" / "conversations-0001.sql"
STORED_PAGE = "/chat/00000000-0000-4000-8000-000000000001"


def database(folder):
    (folder / "data").mkdir(exist_ok=True)
    path = folder / "data" / "conversations.sqlite3"
    return closing(sqlite3.connect(path, isolation_level=None))


def last_reply(folder):
    with database(folder) as saved:
        return saved.execute("SELECT status, answer FROM web_exchange").fetchall()[-1]


def test_the_migrations_match_the_models(tmp_path):
    program = (
        "import pathlib, sys, django.core.management as django, lexel.web.server as server;"
        "server.set_up(pathlib.Path(sys.argv[1]));"
        "django.call_command('makemigrations', '--check')"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "new"], check=True)
    assert (tmp_path / "new" / "conversations.sqlite3").stat().st_mode & 0o077 == 0


def test_the_first_releases_database_goes_on_through_a_crash_and_a_ctrl_c(tmp_path, page):
    with database(tmp_path) as saved:
        saved.executescript(STORED.read_text(encoding="utf-8"))
    answers = page.locator(".answer")

    with running(tmp_path, "--model", "parrot", program=PARROT) as server:
        page.goto(server.url + STORED_PAGE)
        expect(answers).to_have_text(["It is 391.", "Voilà: 17 × 20"])
        expect(page.locator(".reasoning").first).to_have_text("17 × 23 = 340 + 51.")
        expect(page.locator(".outcome")).to_have_text("Stopped")
        expect(page.get_by_label("Think", exact=True)).to_be_checked()
        send(page, ENDLESS)
        expect(answers.nth(2)).to_contain_text("and on")
        wait_for(lambda: last_reply(tmp_path)[1])
        server.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")

    with running(tmp_path, "--model", "parrot", program=PARROT) as server:
        page.goto(server.url + STORED_PAGE)
        expect(answers.nth(2)).to_contain_text(ENDLESS[0])
        expect(page.locator(".outcome").last).to_have_text("Interrupted")
        send(page, STUCK)
        expect(answers.nth(3)).to_have_text(STUCK)
        queued = complete(server, "Hi", stream=True)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 130
        assert "Traceback" not in server.log
        assert last_reply(tmp_path) == ("stopped", STUCK)
        with pytest.raises(openai.APIError, match="the server is stopping"):
            list(queued)


def test_a_newer_releases_database_is_left_alone(tmp_path):
    with database(tmp_path) as saved:
        saved.executescript(STORED.read_text(encoding="utf-8"))
        saved.execute(
            "INSERT INTO django_migrations VALUES (99, 'web', '9999_later', '2099-01-01')"
        )
    assert "newer Lexel" in refusal_to_start(tmp_path)


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "data" / "conversations.sqlite3"
    path.parent.mkdir()
    path.write_text("Not a database. " * 100)
    assert str(path) in refusal_to_start(tmp_path)
    assert path.read_text() == "Not a database. " * 100
