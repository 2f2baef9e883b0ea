"""Templates that would each take from many seconds to hours."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lexel
from lexel.chat import Chat
from lexel.chat.jinja import watchdog
from lexel.chat.jinja.template import Template
from lexel.errors import FormatError, InputError, UnsupportedError
from tests.chat.material import TALK, calling, user

FOREVER = "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}"
CHATML = """{% for m in messages %}<|im_start|>{{ m.role }}
HEAD{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}\
</tool_call>{% endfor %}<|im_end|>{% endfor %}\
{% if add_generation_prompt %}<|im_start|>assistant\nHEADPROMPT{% endif %}"""


def chatml(head="", prompt=""):
    return CHATML.replace("HEAD", head).replace("PROMPT", prompt)


def render(source):
    return Template(source).render({}).text


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(watchdog, "MAX_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "_LOOK_SECONDS", 0.01)


SLOW = {
    "loop": FOREVER,
    "loop's test": FOREVER.replace("j in range(99999)", "j in range(99999) if false"),
    "macro": "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
    "test": "{{ range(99999) | reject('in', range(99999) | list) | list }}",
    "comparisons": "{% set s = 'a' * 15000000 %}" + "{% if 'ab' in s %}{% endif %}" * 200,
    "striptags": "{{ ('<>' * 499999) | striptags }}",
    "wordwrap": "{{ ('a' * 999999) | wordwrap(1) }}",
    "unique": "{{ range(0, 99999 * (2**61 - 1), 2**61 - 1) | unique | list }}",
    "method": "{{ (('<>' * 499999) | safe).striptags() }}",
    "codec": "{{ ('9' * 999999).encode().decode('punycode') }}",
    "compiling": "".join(f"{{% if a %}}{{% set v{n} = 1 %}}{{% endif %}}" for n in range(4000)),
}


@pytest.mark.parametrize("name", SLOW)
def test_a_slow_template_is_stopped_in_any_thread(name, hasty):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(InputError, match="stopped after"):
            pool.submit(render, SLOW[name]).result()
        assert pool.submit(render, "{{ 1 }}").result() == "1"


def test_without_a_clock_for_other_threads(hasty, monkeypatch):
    monkeypatch.delattr(time, "pthread_getcpuclockid", raising=False)
    with pytest.raises(InputError, match="stopped after"):
        render(FOREVER)


def test_waiting_does_not_count(hasty):
    assert Template("{{ wait(0.3) }}").render({"wait": time.sleep}).text == "None"


def test_the_runs_that_study_a_template_share_one_limit(hasty):
    each_is_quick = "{% for i in range(30000) %}{{ '' if i % 2 }}{% endfor %}"
    with pytest.raises(InputError, match="stopped after"):
        Chat(lexel.load(), each_is_quick + chatml()).render(TALK)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_meets_no_thread_of_ours_and_keeps_the_limit(hasty):
    render("{{ 1 }}")
    if (child := os.fork()) == 0:
        try:
            render(FOREVER)
        except InputError:
            os._exit(0)
        finally:
            os._exit(1)
    assert "lexel" not in [thread.name for thread in threading.enumerate()]
    assert os.waitpid(child, 0)[1] == 0


COLLIDING = "range(0, 99999 * (2**61 - 1), 2**61 - 1)"


@pytest.mark.parametrize(
    "expression",
    [
        "(')' * 900000 ~ 'a)') | urlize",
        "('a-' * 4000000) | wordwrap",
        "(':' * 9000000).format()",
        "('a' * 8000000).rsplit(maxsplit=1, sep='ab' ~ 'a' * 400000)",
        "('a' * 8000000).rsplit(('ab' ~ 'a' * 400000) | safe)",
        "('\ufbf9' * 9000000).encode('ascii', 'namereplace')",
        "('f' * 4000000) | int(base=16) // ('f' * 2000000) | int(base=16)",
        pytest.param("0x" + "f" * 300_000 + " // 0x" + "f" * 150_000, id="constants"),
        "range(0, 99999 * 2**7000, 2**7000) | join",
        f"dict.fromkeys({COLLIDING})",
        f"dict({COLLIDING} | batch(2))",
        f"namespace({COLLIDING} | batch(2))",
        f"{COLLIDING} - {{}}.keys()",
        f"({COLLIDING} | select) - {{}}.keys()",
        f"({{}}.keys() - []).union({COLLIDING})",
    ],
)
def test_a_long_call_into_c_is_refused_before_it_starts(expression):
    with pytest.raises(lexel.LexelError, match="was stopped: "):
        render("{{ " + expression + " }}")


def test_what_python_would_take_long_to_compile_is_refused():
    constants = "{{ [" + ",".join(str(n * (2**61 - 1)) for n in range(3000)) + "] }}"
    squared = "".join(f"{{% set v{n} = 1 %}}" for n in range(400)) + "{% include 'a' %}" * 400
    for source in (constants, squared):
        with pytest.raises(FormatError, match="too many statements"):
            Template(source)


def test_long_runs_of_spaces_are_no_trouble():
    tok, spaces = lexel.load(), " " * 400_000
    chat = Chat(tok, spaces + "x{%- if 1 %}{% endif %}" + chatml())
    assert chat.render([user("a")]) == spaces + "x<|im_start|>user\na<|im_end|>"
    indented = Chat(tok, chatml().replace("<tool_call>", " " * 60 + "<tool_call>"))
    assert "<tool_call>" in indented.render([user("a"), calling({"a": 1})])
    assert indented.parse(" " * 50 + "x" + " " * 50 + "y")["content"].split() == ["x", "y"]


def test_fixed_text_too_long_to_study_is_refused():
    with pytest.raises(UnsupportedError, match="generation prompt is over"):
        Chat(lexel.load(), chatml(prompt="a " * 50_000)).render(TALK)
    source = chatml().replace("{{ m.role }}", "{{ m.role }}" + "a" * 60_000)
    with pytest.raises(UnsupportedError, match="fixed text"):
        Chat(lexel.load(), source).parse("a")
