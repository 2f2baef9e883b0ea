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
from markdown_it.rules_inline import StateInline
from markupsafe import Markup


def _restyle(state: StateCore) -> None:
    for block in state.tokens:
        for token in (block, *(block.children or ())):
            if token.type == "link_open":
                token.attrs.update(target="_blank", rel="noopener noreferrer")
            # Table cells come aligned by inline styles, which the content security policy forbids.
            if style := token.attrs.pop("style", None):
                token.attrs["class"] = str(style).removeprefix("text-align:")


def _literal(state: StateInline, silent: bool) -> bool:
    if found := _LITERAL.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


# Signs that Markdown would swallow: in products and powers, in `__init__`, and in LaTeX.
_LITERAL = re.compile(
    r"(?a)(?<=[^\W_])\*\*?(?=[^\W_])|(?<=[\w)\]])\*(?=[(\[]|-\d)|(?<=[)\]])\*\*?(?=\w)"
    r"|__[a-z_]+__|\\[()\[\]{},;\\]"
)

# No images: the browser would fetch one at once, from an address that the model chose.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
_MARKDOWN.disable("reference")  # a line such as "[1]: a.txt" would vanish
_MARKDOWN.inline.ruler.after("text", "literal", _literal)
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
