import shutil

import pytest

from tests.material import SMOLLM2, SMOLLM3, hub_folder
from tests.web.servers import ONLY_THE_SERVE_EXTRA, PARROT, running

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def bare(private_cache, tmp_path_factory):
    """A server with SmolLM3's tokenizer, and no model library to import."""
    arguments = ["-t", hub_folder(SMOLLM3), "--compare", SMOLLM2]
    folder = tmp_path_factory.mktemp("bare")
    with running(folder, *arguments, program=ONLY_THE_SERVE_EXTRA) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="session")
def parrot(private_cache, tmp_path_factory):
    """A server whose model says what the test tells it to."""
    with running(tmp_path_factory.mktemp("parrot"), "--model", "parrot", program=PARROT) as server:
        yield server


@pytest.fixture(scope="session")
def microphone(tmp_path_factory):
    """The file that the browser's microphone plays."""
    return tmp_path_factory.mktemp("microphone") / "question.wav"


@pytest.fixture(scope="package")
def browser(microphone):
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=120_000)
    fake_microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}%noloop",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=QUIET_CHROMIUM + fake_microphone
        )


@pytest.fixture
def page(browser):
    """A fresh page, which must throw nothing, break no policy and ask only local servers."""
    context = browser.new_context(reduced_motion="reduce")
    context.set_default_timeout(120_000)
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    context.close()
    assert not faults
