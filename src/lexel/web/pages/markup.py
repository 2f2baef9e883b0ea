"""Rendering the pages' templates and Markdown. HTML in a message is shown as text."""

import json
import re
from functools import partial
from typing import Any

from django.middleware.csrf import get_token
from django.template.loader import get_template
from django.templatetags.static import static
from django.urls import reverse
from django_htmx.jinja import htmx_script
from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis, escape
from markupsafe import Markup


def _restyle(state: StateCore) -> None:
    for block in state.tokens:
        for token in (block, *(block.children or ())):
            if token.type == "link_open":
                token.attrs.update(target="_blank", rel="noopener noreferrer")
            # Table cells come aligned by inline styles, which the content security policy forbids.
            if style := token.attrs.pop("style", None):
                token.attrs["class"] = str(style).removeprefix("text-align:")


# Markdown would swallow the signs in `2*3*4`, `COUNT(*)`, `__init__` and `C:\\.ssh`. So emphasis is
# only asterisks around whole words, and a backslash escapes only what would else be markup.
_UNSPACED = "\u0e00-\u0eff\u2e80-\ud7af\uff00-\uffef"  # scripts that have no gaps between words
_OPENS = re.compile(rf"(?<![^\s(\[\"'“‘«—–~{_UNSPACED}])\*++(?![)\],;/]|\.\w)")
_CLOSES = re.compile(rf"\*++(?![^\W{_UNSPACED}])")
_ESCAPED = re.compile(r"\\[*`|#$\n]")


def _emphasis(state: StateInline, silent: bool) -> bool:
    at, known = state.pos, len(state.delimiters)
    if state.src[at] != "*" or not emphasis.tokenize(state, silent):
        return False
    for one in state.delimiters[known:]:
        one.open &= bool(_OPENS.match(state.src, at))
        one.close &= bool(_CLOSES.match(state.src, at))
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    return bool(_ESCAPED.match(state.src, state.pos)) and escape(state, silent)


# No images: the browser would fetch one at once, from an address that the model chose.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
_MARKDOWN.disable("reference")  # a line such as "[1]: a.txt" would vanish
_MARKDOWN.inline.ruler.at("emphasis", _emphasis)
_MARKDOWN.inline.ruler.at("escape", _escape)
_MARKDOWN.core.ruler.push("restyle", _restyle)


def markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(text))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def environment(**options: Any) -> Environment:
    options |= {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    pages = Environment(**options)
    pages.filters.update(markdown=markdown, counted=_counted)
    pages.filters["json"] = partial(json.dumps, ensure_ascii=False)
    pages.globals.update(static=static, htmx_script=htmx_script, token_for=get_token)
    pages.globals["url"] = lambda name, *arguments: reverse(name, args=arguments)
    return pages


def part(name: str, *arguments: object, **options: object) -> str:
    """One piece of the chat page, from its macro in parts.html."""
    macros = get_template("parts.html").template.module
    return str(getattr(macros, name)(*arguments, **options))
