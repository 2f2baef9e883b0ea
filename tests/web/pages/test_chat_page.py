"""The chat page in Chromium."""

import io
import json
import re
import wave
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.web.parrot import CONTEXT, ENDLESS, FAULT, PROMPT_IDS, SUGGESTIONS
from tests.web.servers import wait_for
from tests.web.users import complete, said, send, spoken_by


def ask(page, text):
    """Returns the exchange once its reply is whole."""
    exchange = page.locator(".exchange").nth(page.locator(".exchange").count())
    send(page, text)
    expect(exchange.get_by_text("Try again")).to_be_visible()
    return exchange


def test_markdown_is_drawn_and_markup_stays_text(parrot, page):
    markup = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b hx-get="/">'
    text = (
        f"**Bold** 2*3*4 {markup}\n\n```html\n{markup}\n\n  x\n```\n\n| n |\n|--:|\n| 1 |\n\n"
        "[bad](javascript:window.ran=1) ![pixel](/health) [good](/health)\n\nevent: end\ndata: x"
    )
    page.goto(f"{parrot.url}/chat")
    page.get_by_text("Think", exact=True).click()
    ask(page, text)
    for _ in ("as it streamed", "as it was saved"):
        answer = page.locator(".answer")
        expect(answer.locator("strong")).to_have_text("Bold")
        assert answer.locator("pre").text_content() == f"{markup}\n\n  x\n"
        expect(answer.locator("td")).to_have_css("text-align", "right")
        expect(answer).to_contain_text(re.compile(r"2\*3\*4.*event: end\s+data: x", re.DOTALL))
        assert page.locator(".question p").first.text_content() == text
        expect(page.locator(".reasoning")).to_contain_text(markup)
        expect(page.locator("#history a").first).to_contain_text("**Bold** 2*3*4 <img")
        assert page.locator(".chat :is(img, script, b, [href^=javascript])").count() == 0
        assert page.evaluate("window.ran") is None
        page.reload()
    page.set_viewport_size({"width": 320, "height": 700})
    for box in ("html", ".scroller"):
        assert page.locator(box).evaluate("box => box.scrollWidth") == 320


def test_the_mode_switch_folded_reasoning_and_suggestions(parrot, page):
    page.goto(f"{parrot.url}/chat")
    page.get_by_text("Think", exact=True).click()
    thought = ask(page, "Four.")
    expect(thought.locator(".answer")).to_have_text("Four.")
    expect(page.get_by_label("Message")).to_be_empty()
    expect(thought.locator(".reasoning")).to_be_hidden()
    thought.get_by_text("Reasoning", exact=True).click()
    expect(thought.get_by_text("They want: Four.")).to_be_visible()
    expect(thought).to_contain_text("of them reasoning")
    expect(page.locator(".suggestions button")).to_have_text(SUGGESTIONS)

    page.reload()
    expect(page.get_by_label("Think", exact=True)).to_be_checked()
    page.get_by_text("No think").click()
    page.get_by_label("Message").fill("A draft")
    page.get_by_role("button", name=SUGGESTIONS[1]).click()
    followed = page.locator(".exchange").nth(1)
    expect(followed.locator(".answer")).to_have_text(SUGGESTIONS[1])
    expect(followed.locator("details")).to_be_hidden()
    expect(page.get_by_label("Message")).to_have_value("A draft")


def test_a_stopped_reply_is_counted_and_saved(parrot, page):
    question = f"A story about a fox. {ENDLESS}"
    page.goto(parrot.url)
    send(page, question)
    answer = page.locator(".answer")
    expect(answer).to_contain_text("and on and on")
    page.get_by_label("Stop").click()
    expect(page.locator(".outcome")).to_have_text("Stopped")
    expect(page.locator(".question .count")).to_have_text("9 tokens")
    reply_tokens = int(page.locator(".reply .count").inner_text().split()[0])
    prompt = {"messages": said(question), "chat_template_kwargs": {"enable_thinking": False}}
    used = parrot.call("/tokenize", prompt).json()["count"] + reply_tokens
    expect(page.locator("#meter")).to_contain_text(f"{used:,} of {CONTEXT:,} tokens")
    text = answer.inner_text()
    page.reload()
    assert answer.inner_text() == text
    expect(page.locator("#meter")).to_contain_text(f"{used:,} of {CONTEXT:,} tokens")
    expect(page.locator("#history")).to_contain_text("A story about a fox")

    page.get_by_text("See the tokens").click()
    expect(page.locator(".masked").first).to_have_text("A")


def grows(page):
    size = len(page.locator(".answer").last.inner_text())
    wait_for(
        lambda: page.wait_for_timeout(50) or len(page.locator(".answer").last.inner_text()) > size
    )


def test_a_reply_goes_on_through_a_reload_and_in_every_tab(parrot, page):
    page.goto(f"{parrot.url}/chat")
    ask(page, "Hello")
    before = int(page.locator("meter").get_attribute("value"))
    early = page.context.new_page()
    early.goto(page.url)
    send(page, ENDLESS)
    expect(page.locator(".answer").last).to_contain_text("and on and on")
    read = page.locator(".answer").last.inner_text()
    page.reload()
    assert page.locator(".answer").last.inner_text().startswith(read)
    late = page.context.new_page()
    late.goto(page.url)
    for tab in (page, early, late):
        expect(tab.locator(".writing")).to_be_visible()
        grows(tab)
        assert int(tab.locator("meter").get_attribute("value")) > before
    late.get_by_label("Stop").click()
    for tab in (page, early, late):
        expect(tab.locator(".outcome")).to_have_text("Stopped")
        assert tab.locator(".answer").last.inner_text() == late.locator(".answer").last.inner_text()


@contextmanager
def busy(server):
    """Whatever is asked meanwhile waits in the queue."""
    with complete(server, ENDLESS, stream=True):
        yield


def test_a_question_without_an_answer_stays_in_the_prompt(parrot, page, smollm3):
    page.goto(f"{parrot.url}/chat")
    with busy(parrot):
        send(page, "Quagga?")
        page.get_by_label("Stop").click()
        expect(page.locator(".outcome")).to_have_text("Stopped")
    ids = json.loads(ask(page, PROMPT_IDS).locator(".answer").inner_text())
    assert "Quagga?" in smollm3.decode(ids)


def test_another_try_keeps_the_old_answer_until_it_has_one(parrot, page):
    page.goto(f"{parrot.url}/chat")
    ask(page, "Hello")
    with busy(parrot):
        page.get_by_text("Try again").click()
        expect(page.locator(".writing")).to_be_visible()
        expect(page.locator(".answer")).to_have_text("Hello")
        page.get_by_label("Stop").click()
        expect(page.get_by_text("Try again")).to_be_visible()
    for _ in ("at once", "after a reload"):
        expect(page.locator(".answer")).to_have_text("Hello")
        expect(page.locator(".outcome")).to_have_count(0)
        page.reload()


@pytest.mark.parametrize("pause", [0, 300])
def test_two_clicks_on_send_give_one_answer(parrot, page, pause):
    page.goto(f"{parrot.url}/chat")
    page.get_by_label("Message").fill("Hello")
    page.get_by_label("Send").hover()
    with busy(parrot):
        for _ in range(2):
            page.mouse.down(), page.mouse.up(), page.wait_for_timeout(pause)
        parrot.wait_for_requests(2)
    expect(page.locator(".answer")).to_have_text("Hello")


def test_sending_again_after_a_lost_response_saves_the_question_once(parrot, page):
    page.goto(f"{parrot.url}/chat")
    for count in (1, 2):  # the same words may well be asked twice
        page.route("**/ask", lambda route: (route.fetch(), route.abort()), times=1)
        send(page, "Again")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        page.get_by_label("Send").click()
        expect(page.locator(".answer")).to_have_text(["Again"] * count)
        expect(page.locator(".again").last).to_be_visible()
    page.get_by_text("New chat").click()
    page.route("**/ask", lambda route: (route.fetch(), route.abort()), times=1)
    send(page, "Lost")
    expect(page.get_by_role("alert")).to_be_visible()
    page.reload()
    expect(page.locator(".answer")).to_have_text("Lost")
    expect(page.get_by_label("Message")).to_be_empty()


def test_a_page_that_is_behind_must_catch_up_before_it_asks(parrot, page, browser):
    page.goto(f"{parrot.url}/chat")
    ask(page, "One")
    with browser.new_context() as elsewhere:
        (other := elsewhere.new_page()).goto(page.url)
        ask(other, "Two")
    send(page, "Three")
    page.get_by_text("Show it").click()
    expect(page.locator(".answer")).to_have_text(["One", "Two"])
    expect(page.get_by_label("Message")).to_have_value("Three")


def test_drafts_the_mode_and_the_loudspeaker_are_kept(parrot, page):
    page.goto(f"{parrot.url}/chat")
    ask(page, "Wombat")
    box, think = page.get_by_label("Message"), page.get_by_label("Think", exact=True)
    box.fill("One draft")
    page.get_by_text("Think", exact=True).click()
    page.get_by_label("Read replies aloud").click()
    page.get_by_text("New chat").click()
    expect(box).to_be_empty()
    expect(think).to_be_checked()
    box.fill("Another")
    page.reload()
    expect(box).to_have_value("Another")
    page.get_by_role("link", name="Wombat").click()
    expect(box).to_have_value("One draft")
    expect(think).to_be_checked()
    expect(page.get_by_label("Read replies aloud")).to_have_attribute("aria-pressed", "true")


def test_a_conversation_that_was_deleted_elsewhere_does_not_come_back(parrot, page):
    page.goto(f"{parrot.url}/chat")
    ask(page, "Numbat")
    other = page.context.new_page()
    other.goto(page.url)
    other.on("dialog", lambda dialog: dialog.accept())
    other.get_by_label("Delete Numbat").click()
    expect(other).to_have_url(f"{parrot.url}/chat")
    send(page, "A draft")
    expect(page.get_by_role("alert")).to_contain_text("is gone")
    expect(page.get_by_label("Message")).to_have_value("A draft")
    page.get_by_text("Go on in a new chat").click()
    expect(page.get_by_role("heading")).to_contain_text("is gone")
    expect(page.get_by_label("Message")).to_have_value("A draft")
    expect(page.locator("#history")).not_to_contain_text(re.compile("Numbat|A draft"))


def test_what_the_model_no_longer_sees_is_marked(parrot, page):
    page.goto(f"{parrot.url}/chat")
    ask(page, "First")
    with busy(parrot):
        for question in ("a " * 4000, "b " * 3000, "c " * 3000):
            send(page, question)
            page.get_by_label("Stop").click()
            expect(page.locator(".writing")).to_have_count(0)
    ask(page, "Last")
    for _ in ("at once", "after a reload"):
        marks = page.locator(".left-out")
        expect(marks.first).to_be_visible()
        assert [mark.is_visible() for mark in marks.all()][1::2] == [True, False]
        page.reload()


def test_a_queued_reply_can_be_stopped_and_tried_again(parrot, page):
    page.goto(f"{parrot.url}/chat")
    with busy(parrot):
        send(page, "Hello")
        parrot.wait_for_requests(2)
        page.get_by_label("Stop").click()
        expect(page.locator(".outcome")).to_have_text("Stopped")
    page.get_by_text("Try again").click()
    expect(page.locator(".answer")).to_have_text("Hello")
    page.reload()
    expect(page.locator(".exchange")).to_have_count(1)


def test_a_refused_question_stays_in_the_box_and_a_failure_is_shown(parrot, page):
    page.goto(f"{parrot.url}/chat")
    long = "overlong " * CONTEXT
    send(page, long)
    expect(page.get_by_role("alert")).to_contain_text(f"{CONTEXT:,}")
    expect(page.get_by_label("Message")).to_have_value(long)
    expect(ask(page, FAULT).locator(".error")).to_contain_text("its log says why")
    expect(ask(page, "Hello").locator(".answer")).to_have_text("Hello")
    expect(page.locator("#history")).not_to_contain_text("overlong")


def test_deleting_a_conversation_stops_it_and_leaves_no_trace(parrot, page):
    def on_disk():
        return any(b"Quokka" in file.read_bytes() for file in (parrot.folder / "data").iterdir())

    page.goto(f"{parrot.url}/chat")
    send(page, f"Quokka {ENDLESS}")
    expect(page.locator(".answer")).to_contain_text("Quokka")
    address = page.url
    assert b"Quokka" in (parrot.folder / "data" / "conversations.sqlite3").read_bytes()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Delete Quokka").click()
    expect(page).to_have_url(f"{parrot.url}/chat")
    parrot.wait_for_requests(0)
    assert page.goto(address).status == 404
    assert not on_disk()


def test_without_a_model_the_page_says_how_to_get_one(bare, page):
    page.goto(f"{bare.url}/chat")
    expect(page.get_by_text("lexel serve --model ggml-org/SmolLM3-3B-GGUF")).to_be_visible()


def test_sentences_are_spoken_as_they_come_and_reasoning_is_not(parrot, page):
    silence = io.BytesIO()
    with wave.open(silence, "w") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(800))
    page.route("**/speech", lambda route: route.fulfill(body=silence.getvalue()))
    page.goto(f"{parrot.url}/chat")
    sentences = spoken_by(page)
    page.get_by_label("Read replies aloud").click()
    page.get_by_text("Think", exact=True).click()
    page.get_by_label("Message").fill(f"First **one**. Then two! {ENDLESS}")
    page.keyboard.press("Enter")
    wait_for(lambda: page.wait_for_timeout(50) or len(sentences) >= 2)
    assert sentences[:2] == ["First one.", "Then two!"]
    expect(page.locator(".reasoning")).to_contain_text("They want")

    held = []
    page.route("**/transcriptions", lambda route: held.append(route))
    page.get_by_label("Speak a question").click()
    expect(page.get_by_role("status")).to_have_text("Listening…")
    count = len(sentences)
    expect(page.locator(".answer")).to_contain_text(re.compile("( and on){62}"))  # a long sentence
    page.get_by_label("Speak a question").click()
    expect(page.get_by_role("status")).to_have_text("Transcribing…")
    assert len(sentences) == count
    page.get_by_label("Stop").click()
    expect(page.locator(".outcome")).to_have_text("Stopped")
