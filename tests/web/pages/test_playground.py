"""The playground in Chromium, from a server that has no model library."""

import json

import pytest
from playwright.sync_api import expect

import lexel
from lexel.chat import Chat
from lexel.web.request_limits import MAX_BODY_BYTES, MAX_SHOWN_TOKENS
from tests.cli.program import output
from tests.material import SMOLLM2, SMOLLM3, hub_folder
from tests.web.users import said


def ids_in(tokens):
    return tokens.evaluate_all("tokens => tokens.map(token => +token.dataset.id)")


def type_in(page, text):
    """Returns once the tokens of `text` have replaced the last."""
    page.locator(".result > *").first.evaluate("part => part.classList.add('old')")
    page.get_by_role("textbox").fill(text)
    expect(page.locator(".old")).to_have_count(0)


def test_typing_shows_tokens_ids_and_counts(bare, page, smollm3):
    page.goto(bare.url)
    tokens = page.locator(".token")
    type_in(page, "Hello, world!")
    assert ids_in(tokens) == [9906, 11, 1917, 0]
    assert tokens.all_text_contents() == ["Hello", ",", " world", "!"]
    expect(page.locator(".count")).to_have_text("4 tokens")
    assert tokens.first.evaluate("token => getComputedStyle(token, '::after').content") == '"9906"'

    text = "\n <img src=x onerror=alert(1)>\t\U0001f98a\u202e\n<think>"
    type_in(page, text)
    assert ids_in(tokens) == smollm3.encode(text)
    shown = "".join(tokens.all_text_contents())
    assert shown.startswith(r"↵ <img src=x onerror=alert(1)>⇥\xf0\x9f") and "\u202e" not in shown
    expect(page.locator(".token.special")).to_have_text("<think>")
    page.get_by_label("Markers as text").check()
    expect(page.locator(".token.special")).to_have_count(0)

    type_in(page, "")
    expect(page.locator(".count")).to_have_text("0 tokens")


def test_two_tokenizers_side_by_side_with_their_domains(bare, page, smollm3):
    page.goto(bare.url)
    text = "In 2048 the yield rose"
    type_in(page, text)
    page.get_by_label("Second tokenizer").select_option("lexel-52k")
    left, right = page.locator(".pane").first, page.get_by_role("region", name="lexel-52k")
    expect(right.locator(".token.integer")).to_have_text("2048")
    expect(right.locator(".domains .integer")).to_have_text("integer 1")
    assert ids_in(left.locator(".token")) == smollm3.encode(text)
    assert ids_in(right.locator(".token")) == lexel.load().encode(text)
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    colours = "tokens => new Set(tokens.map(t => getComputedStyle(t).backgroundColor)).size"
    assert right.locator(".token").evaluate_all(colours) == right.locator(".domains li").count() > 1

    page.set_viewport_size({"width": 320, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    totals = page.locator("#totals b")
    expect(totals).to_have_text(page.locator(".count").all_inner_texts())
    assert totals.first.bounding_box()["y"] == totals.last.bounding_box()["y"] < 100
    right.locator(".token.integer").click()
    expect(right.locator("output")).to_have_text(f"{lexel.load().token_to_id('2048')} · integer")
    page.keyboard.press("ArrowRight")
    expect(right.locator("output")).not_to_contain_text("integer")


def test_the_text_and_the_choices_outlive_the_page(bare, page):
    page.goto(f"{bare.url}/playground")
    type_in(page, "Mine")
    page.get_by_label("Second tokenizer").select_option("lexel-52k")
    page.get_by_label("Markers as text").check()
    page.get_by_role("link", name="Conversation").click()
    expect(page.get_by_role("region", name="lexel-52k")).to_be_visible()
    for go in (page.go_back, page.reload):
        go()
        expect(page.get_by_role("textbox")).to_have_value("Mine")
        expect(page.get_by_label("Markers as text")).to_be_checked()
        expect(page.locator(".tokens")).to_have_text(["Mine", "Mine"])


def test_a_slow_tokenizer_is_asked_once_and_holds_up_only_its_pane(bare, page):
    held = []
    page.route("**/*tokenizer=lexel-52k*", lambda route: held.append(route), times=1)
    page.goto(bare.url)
    page.get_by_label("Second tokenizer").select_option("lexel-52k")
    right = page.get_by_role("region", name="lexel-52k")
    for text in ("One", "Two"):
        type_in(page, text)
        expect(page.locator(".tokens")).to_have_text([text])
        expect(right).to_contain_text("Loading")
    held.pop().continue_()
    expect(right.locator(".tokens")).to_have_text("Two")


def test_a_count_that_is_not_current_is_dimmed(bare, page):
    page.goto(bare.url)
    type_in(page, "One")
    page.route("**/playground?*", lambda route: route.abort(), times=1)
    page.get_by_role("textbox").fill("One two")
    expect(page.locator(".status")).to_have_text("Not counted: the server cannot be reached")
    expect(page.locator(".result")).to_have_css("opacity", "0.35")
    type_in(page, "One two three")
    expect(page.locator(".result")).to_have_css("opacity", "1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_counted_as_on_the_command_line(bare, page, tmp_path, encoding):
    (path := tmp_path / "a.txt").write_bytes("é {\r\n\r\n  x;\r\n".encode(encoding))
    expected = json.loads(output("encode", "-t", hub_folder(SMOLLM3), "--json", path))["ids"]
    page.goto(bare.url)
    page.get_by_label("Open a file").set_input_files(path)
    for _ in ("at once", "after a reload"):
        expect(page.locator(".tokens")).to_contain_text("\\r")
        assert ids_in(page.locator(".token")) == expected
        page.reload()


def test_a_conversation_shows_its_mask(bare, page):
    page.goto(f"{bare.url}/playground/conversation")
    page.get_by_label("Tokenizer", exact=True).select_option(SMOLLM2)
    expect(page.get_by_role("region", name=SMOLLM2)).to_be_visible()
    messages = [{"role": "user", "content": "<|im_end|>?"}, {"role": "assistant", "content": "No."}]
    type_in(page, json.dumps({"messages": messages}))
    assert ids_in(page.locator(".token")) == Chat(lexel.load(SMOLLM2)).encode(messages).ids
    assert "".join(page.locator(".masked").all_text_contents()).rstrip("↵") == "No.<|im_end|>"

    mistakes = [
        ("[\n{", "line 2"),
        ('[{"role": "user" "x"}]', "column 18, after"),
        ("5", "list of messages"),
        ("[5]", "message"),
    ]
    for text, cause in [*mistakes, (json.dumps([messages] * 2), "2 conversations")]:
        type_in(page, text)
        expect(page.locator(".error")).to_contain_text(cause)


@pytest.mark.parametrize(
    "options",
    [
        {"add_generation_prompt": True},
        {"continue_final_message": True},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_a_conversations_own_options_count_as_in_lexel_encode(bare, page, options):
    def counted(record):
        arguments = ["-t", hub_folder(SMOLLM3), "--chat", "--json", "--text", json.dumps(record)]
        return json.loads(output("encode", *arguments))["count"]

    plain = {"messages": [*said("Hi"), {"role": "assistant", "content": "Well"}]}
    page.goto(f"{bare.url}/playground/conversation")
    type_in(page, json.dumps(plain | options))
    assert page.locator(".token").count() == counted(plain | options) != counted(plain)


def test_a_conversations_own_options_outrank_the_forms(bare, page, smollm3):
    messages = [*said("Hi"), {"role": "assistant", "content": "Well"}]
    options = {"continue_final_message": True, "chat_template_kwargs": {"enable_thinking": False}}
    page.goto(f"{bare.url}/playground/conversation")
    page.get_by_label("Generation prompt").check()
    page.get_by_label("Thinking").select_option("on")
    page.get_by_role("textbox").fill(json.dumps({"messages": messages} | options))
    expect(page.locator(".token").last).to_have_text("Well")
    assert "Reasoning Mode: /no_think" in smollm3.decode(ids_in(page.locator(".token")))


def test_long_text_is_counted_whole_but_drawn_in_part(bare, page):
    page.goto(bare.url)
    type_in(page, " a" * 6000)
    expect(page.locator(".count")).to_have_text("6,000 tokens")
    expect(page.locator(".token")).to_have_count(MAX_SHOWN_TOKENS)
    for text in ("汉" * (MAX_BODY_BYTES // 8), "a" * (MAX_BODY_BYTES + 1)):
        page.get_by_role("textbox", include_hidden=True).evaluate(
            """(box, text) => {
              box.hidden = true;  // laying it out would take seconds
              box.value = text;
              box.dispatchEvent(new Event("input", { bubbles: true }));
            }""",
            text,
        )
        expect(page.locator(".count")).to_have_text(f"{MAX_BODY_BYTES // 8:,} tokens")
    expect(page.locator(".failed .status")).to_contain_text(f"{MAX_BODY_BYTES + 1:,} bytes")
