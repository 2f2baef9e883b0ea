"""The chat page in Chromium."""

import io
import wave

from playwright.sync_api import expect

from tests.web.parrot import CONTEXT, ENDLESS, FAULT, SUGGESTIONS
from tests.web.servers import wait_for
from tests.web.users import said, send, spoken_by


def ask(page, text):
    """Returns the exchange once its reply is whole."""
    exchange = page.locator(".exchange").nth(page.locator(".exchange").count())
    send(page, text)
    expect(exchange.get_by_text("Try again")).to_be_visible()
    return exchange


def test_markdown_is_drawn_and_markup_stays_text(parrot, page):
    markup = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b hx-get="/">'
    text = (
        f"**Bold** {markup}\n\n```html\n{markup}\n\n  x\n```\n\n| n |\n|--:|\n| 1 |\n\n"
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
        expect(answer).to_contain_text("event: end data: x")
        assert page.locator(".question p").first.text_content() == text
        expect(page.locator(".reasoning")).to_contain_text(markup)
        expect(page.locator("#history a").first).to_contain_text("**Bold** <img")
        assert page.locator(".chat :is(img, script, b, [href^=javascript])").count() == 0
        assert page.evaluate("window.ran") is None
        page.reload()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator(".scroller").evaluate("box => box.scrollWidth") == 360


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


def test_leaving_the_page_stops_the_reply_and_keeps_it(parrot, page):
    page.goto(f"{parrot.url}/chat")
    send(page, ENDLESS)
    expect(page.locator(".answer")).to_contain_text("and on and on")
    address = page.url
    page.goto(f"{parrot.url}/health")
    parrot.wait_for_requests(0)
    page.goto(address)
    expect(page.locator(".answer")).to_contain_text("and on and on")
    expect(page.locator(".outcome")).to_have_text("Stopped")


def test_a_queued_reply_can_be_stopped_and_tried_again(parrot, page):
    page.goto(f"{parrot.url}/chat")
    hog = {"model": "any", "messages": [{"role": "user", "content": ENDLESS}], "stream": True}
    with parrot.client().chat.completions.create(**hog):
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
    expect(page.get_by_text("lexel serve --model MODEL")).to_be_visible()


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
    expect(page.get_by_label("Stop")).to_be_visible()
