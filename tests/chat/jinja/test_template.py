import subprocess
import sys
from datetime import datetime

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from lexel.chat.jinja.template import Template
from lexel.errors import FormatError, InputError

MESSAGES = [{"role": "user", "content": "<é> & 'x'"}, {"role": "assistant", "content": " b\n"}]


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages | tojson }}{{ messages | tojson(indent=2, sort_keys=true) }}",
        "{{ messages[0] | tojson(ensure_ascii=true, separators=(',', ':')) }}",
        "  {% for m in messages %}\n  {{ m.role }}\n  {% break %}{% endfor %}\n",
        "{{ none }} {{ missing }} {{ messages[0].missing is defined }} {{ (1, 2) }} {{ 2 ** 5 }}",
        "{{ '%s-%03d' % ('a', 7) }} {{ '{:>4}|{x}'.format(1, x=2) }} {{ '%5s' | format('a') }}",
        "{{ 1 ~ none ~ [1] }}{{ 'ab' * 2 }}{{ [1] + [2] }}{{ 'a,b'.split(',')[::-1] | join('-') }}",
        "{% set a, b = 1, 2 %}{{ a + b + 0.5 }}",
        "{{ 'a' + ('<' | safe) + '<' }}{{ 'a' + ('b' + 'c') }}",
        "{% for k, v in messages[0].items() if k != 'role' %}{{ v }}{% endfor %}",
        "{% macro m(x) %}{{ x }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, y=3) }}",
        "{% autoescape true %}{{ messages[0].content ~ '<' }}{{ '<' | safe }}{% endautoescape %}",
        "{{ messages | map(attribute='role') | map('upper') | join(', ') | replace('U', 'uu') }}",
        "{{ ', '.join(messages | map(attribute='role')) | indent(2, true) | center(30) }}",
        "{{ dict(a=1) }}{{ dict.fromkeys('ab', 0) }}{{ range(3) | sum }}{{ 1.55 | round(1) }}",
        "a{% generation %}b{% generation %}c{% endgeneration %}{% endgeneration %}d",
        "x{% macro m() %}a{% generation %}b{% endgeneration %}{% endmacro %}{{ m() }}{{ m() }}",
        "{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}",
        "{% for m in messages %}{% generation %}{{ loop.index }}{% endgeneration %}-{% endfor %}",
    ],
)
def test_equals_transformers(source):
    texts, spans = render_jinja_template(
        [MESSAGES], chat_template=source, return_assistant_tokens_mask=True
    )
    rendered = Template(source).render({"messages": MESSAGES})
    assert (rendered.text, rendered.generation_spans) == (texts[0], spans[0])


def test_now_fixes_the_date():
    template = Template("{{ strftime_now('%d %B %Y') }}")
    assert template.render({}, now=datetime(2001, 2, 3)).text == "03 February 2001"


@pytest.mark.parametrize(
    "source",
    [
        "{{ ''.__class__.__mro__ }}",
        "{{ messages.append(1) }}",
        "{{ messages[0].update(role='x') }}",
        "{{ dict.clear(messages[0]) }}",
        "{{ raise_exception.__globals__['json'].dumps }}",
        "{{ '{0.__class__.__name__}'.format(1) + ''.__class__ }}",
        "{{ namespace(__class__=1) }}",
        "{% include 'pyproject.toml' %}",
    ],
)
def test_the_sandbox_holds(source):
    messages = [{"role": "user"}]
    with pytest.raises(InputError, match="chat template failed"):
        Template(source).render({"messages": messages})
    assert messages == [{"role": "user"}]


def test_errors_are_one_line_and_name_the_cause():
    with pytest.raises(InputError, match=r"refuses this conversation: no way$"):
        Template("{{ raise_exception('no\nway') }}").render({})
    with pytest.raises(FormatError, match="line 2"):
        Template("\n{% if %}")
    with pytest.raises(FormatError, match="cannot be compiled"):
        Template("{{" + "(" * 5000 + "1" + ")" * 5000 + "}}")
    with pytest.raises(FormatError, match="limit"):
        Template("x" * 600_000)


FOREVER = "{% for i in range(99999) %}{% for j in range(99999) %}BODY{% endfor %}{% endfor %}"


def doubling(start, step):
    loop = f"{{% for i in range(99) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={start}) %}}{loop}{{{{ ns.x }}}}"


GREEDY = [
    *(
        "{% set big = 'ab' * 500000 %}{{ " + expression + " }}"
        for expression in [
            "'x' * 10 ** 10",
            "[big] * 100000",
            "9 ** (9 ** 12)",
            "'x' | center(10 ** 10)",
            "'x'.ljust(10 ** 10)",
            "'x'.encode().zfill(10 ** 10)",
            "'%9999999999s' % 'x'",
            "'%*s' % (9999999999, 'x')",
            "'%(a)9999999999s' | format(a=1)",
            "'{:x>9999999999}'.format(1)",
            "'{:{}}'.format(1, 9999999999)",
            "('{0}' * 9999).format(big)",
            "big.replace('a', big)",
            "big | replace(new=big, old='')",
            "big.join(big)",
            "range(99999) | map('string') | join(big)",
            "big.translate({97: big})",
            "('\n' * 99999) | indent(big, blank=true)",
            "('\t' * 99999).expandtabs(99999)",
            "big | wordwrap(1, wrapstring=big)",
            "range(9999) | list | tojson(indent=999999)",
            "[1] | batch(10 ** 10, 0) | list",
            "[1] | slice(10 ** 10) | list",
            "('\u4e00' * 15000000) | list",
            "(1).to_bytes(10 ** 10, 'big')",
            "1 | round(10 ** 9, 'ceil')",
            "range(99999) | map('center', 999999) | list",
            "strftime_now('%2000Y' * 99999)",
            "(big * 9).strip('c' * 9999999 + 'ab')",
        ]
    ),
    doubling("'x'", "ns.x ~ ns.x"),
    doubling("'x'", "ns.x + ns.x"),
    doubling("[1]", "[ns.x, ns.x]"),
    doubling("[1]", "dict(a=ns.x, b=ns.x)"),
    doubling("3", "ns.x * ns.x"),
    doubling("'\"'", "ns.x | tojson"),
    "{% macro f(n) %}{{ f(n - 1, varargs, varargs) if n else varargs }}{% endmacro %}{{ f(50) }}",
    FOREVER.replace("BODY", "x" * 1000),
    "{% set s = 'x' * 999999 %}{% set all %}"
    "{% for i in range(9999) %}{{ s }}{% endfor %}{% endset %}",
    "{% set s = 'x' * 9999999 %}" + "".join(f"{{% set v{n} = s[{n}:] %}}" for n in range(200)),
    "{% macro f(s) %}{{ f(s.upper()) }}{% endmacro %}{{ f('x' * 9999999) }}",
]
_UNDER_A_MEMORY_CAP = """
import resource, sys
from lexel.chat.jinja.template import Template
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
for source in eval(sys.stdin.read()):
    try:
        print(len(Template(source).render({}).text))
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_endless_allocation_is_stopped_before_it_happens():
    command = [sys.executable, "-c", _UNDER_A_MEMORY_CAP]
    run = subprocess.run(command, input=ascii(GREEDY), capture_output=True, text=True, check=True)
    outcomes = dict(zip(GREEDY, run.stdout.splitlines(), strict=True))
    assert {s: said for s, said in outcomes.items() if "was stopped:" not in said} == {}


def test_a_long_text_can_be_edited():
    template = Template("{{ text.replace('/no_think', '') | replace('b', 'cc') | trim }}")
    assert template.render({"text": "ab" * 2_000_000}).text == "acc" * 2_000_000


def test_a_prompt_built_up_in_a_variable_is_within_the_limits():
    source = """{% set ns = namespace(text='', seen=[]) %}{% for m in messages %}
        {%- set ns.text = ns.text + m.content + '.' %}{% set ns.seen = ns.seen + [m] %}
        {%- endfor %}{{ ns.text }}"""
    text = Template(source).render({"messages": [{"content": "x" * 999}] * 1000}).text
    assert len(text) == 1_000_000
