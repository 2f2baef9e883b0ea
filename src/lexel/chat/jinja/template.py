"""A chat template, run as transformers runs it, but bounded in time and memory."""

import json
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.utils import Namespace

from lexel.chat.jinja.budget import BUDGET, MAX_VALUE, Budget, allow
from lexel.chat.jinja.loop_inputs import make_resumable
from lexel.chat.jinja.resuming import FILTERS, RESUMPTION, Resumption
from lexel.chat.jinja.sandbox import Sandbox
from lexel.chat.jinja.watchdog import timed
from lexel.errors import FormatError, InputError, LexelError
from lexel.models.model import Span

MAX_SOURCE = 500_000
# Python's compiler cannot be stopped. The largest published templates have a twentieth of these.
MAX_NODES = 25_000
MAX_CODE = 1_500_000


class TemplateError(InputError, jinja2.TemplateError):
    """A template refused its input, or failed on it."""


@dataclass(slots=True)
class Run:
    """One run of a template. It has its `text` once it is over."""

    now: datetime
    text: str = ""
    written: int = 0  # characters so far
    generation_spans: list[Span] = field(default_factory=list)  # what `{% generation %}` wrote


_RUN: ContextVar[Run] = ContextVar("run")


class Template:
    def __init__(self, source: str) -> None:
        if not isinstance(source, str):
            raise TypeError(f"a chat template is a str, not {type(source).__name__}")
        self.source = source
        self._compiled, self.marks_generation = _compile(source)

    @timed
    def render(
        self,
        variables: Mapping[str, Any],
        *,
        now: datetime | None = None,
        resumption: Resumption | None = None,
    ) -> Run:
        """Run the template. It can call the methods of `variables`, so give it only plain data."""
        run = Run(now or datetime.now())
        compiled = self._compiled
        if resumption:
            compiled, _ = _compile(self.source, resumable=True)
            resumption.start(run, variables, compiled.globals)
        resumption_token = RESUMPTION.set(resumption) if resumption else None
        run_token = _RUN.set(run)
        budget_token = BUDGET.set(Budget())
        pieces = []
        try:
            for piece in compiled.root_render_func(compiled.new_context({**variables})):
                pieces.append(piece)
                run.written += len(piece)
                if run.written > MAX_VALUE:
                    allow(run.written)
            if resumption:
                resumption.finish()
        except LexelError:
            raise
        except Exception as error:  # a template is a program, and can fail in any way
            raise TemplateError(f"the chat template failed: {_one_line(error)}") from error
        finally:
            _RUN.reset(run_token)
            BUDGET.reset(budget_token)
            if resumption_token:
                RESUMPTION.reset(resumption_token)
        run.text = "".join(pieces)
        return run


def _one_line(error: object) -> str:
    return " ".join(str(error)[:500].split()) or type(error).__name__


@lru_cache(maxsize=64)
@timed
def _compile(source: str, *, resumable: bool = False) -> tuple[jinja2.Template, bool]:
    if len(source) > MAX_SOURCE:
        raise FormatError(
            f"the chat template is longer than the limit of {MAX_SOURCE:,} characters"
        )
    environment = _environment()
    try:
        tree = environment.parse(source)
        is_too_large = sum(map(_size, tree.find_all(nodes.Node))) > MAX_NODES
        if resumable:
            make_resumable(tree)
        tree = environment.metered(tree)
        marks_generation = any(node.name == _GENERATED for node in tree.find_all(nodes.Filter))
        if is_too_large or len(code := environment.compile(tree, raw=True)) > MAX_CODE:
            raise ValueError("it has too many statements and expressions")
        program, names = compile(code, "<template>", "exec"), environment.make_globals(None)
        return jinja2.Template.from_code(environment, program, names), marks_generation
    except jinja2.TemplateSyntaxError as error:
        raise FormatError(
            f"chat template line {error.lineno}: {_one_line(error.message)}"
        ) from None
    except (RecursionError, SyntaxError, ValueError, MemoryError) as error:
        raise FormatError(f"the chat template cannot be compiled: {_one_line(error)}") from None


def _size(node: nodes.Node) -> int:
    """Huge numbers count for more, since they can all have one hash in the table of constants."""
    return (
        10 if isinstance(node, nodes.Const) and type(node.value) is int and node.value >> 60 else 1
    )


_GENERATED = "note generation"


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        note = nodes.Filter(None, _GENERATED, [], [], None, None)
        return nodes.FilterBlock(body, note).set_lineno(line)


def _note_generation(text: str) -> str:
    run = _RUN.get()
    run.generation_spans.append((run.written, run.written + len(text)))
    BUDGET.get().spend(32)
    return text


def _tojson(
    x: object,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter would escape HTML and sort the keys."""
    return json.dumps(
        x, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message: object) -> NoReturn:
    raise TemplateError(f"the chat template refuses this conversation: {_one_line(message)}")


def strftime_now(format: str) -> str:
    return _RUN.get().now.strftime(format)


class _Dict:
    """`dict`, without the unbound methods that would change their argument."""

    __name__ = "dict"  # by which its estimate is found
    fromkeys: Callable[..., dict[Any, Any]] = dict.fromkeys

    def __call__(self, /, *arguments: Any, **named: Any) -> dict[Any, Any]:
        return dict(*arguments, **named)


class _Namespace(Namespace):
    """A namespace that cannot stand in for one of Python's or Jinja's own objects."""

    def __init__(self, /, *arguments: Any, **named: Any) -> None:
        super().__init__()
        for name, value in dict(*arguments, **named).items():
            self[name] = value
        BUDGET.get().spend(128)

    def __setitem__(self, name: str, value: Any) -> None:
        if isinstance(name, str) and name.startswith("_"):
            raise SecurityError(f"a namespace cannot hold the private name {name!r}")
        Namespace.__setitem__(self, name, value)

    def __repr__(self) -> str:
        return "<Namespace>"  # its contents can change after they have been weighed


@cache
def _environment() -> Sandbox:
    environment = Sandbox(
        {"tojson": _tojson},
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=[_Generation, loopcontrols],
    )
    environment.filters |= {_GENERATED: _note_generation, **FILTERS}
    environment.globals.update(
        raise_exception=raise_exception,
        strftime_now=strftime_now,
        dict=_Dict(),
        namespace=_Namespace,
    )
    return environment
