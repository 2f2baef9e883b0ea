"""The first promise: a program written against a release keeps working.

tests/stored/public-surface.txt has a line for each public name, argument, flag and route. Lines may
be added (`python -m tests.test_public_surface` does it), but none may be changed or removed.
"""

import inspect
import subprocess
import sys
from importlib import import_module

import typer

from lexel.cli import _COMMANDS
from tests.material import ROOT

STORED = ROOT / "tests/stored/public-surface.txt"
PACKAGES = ["", ".adapt", ".assistant", ".chat", ".compat", ".compat.tiktoken", ".corpus", ".train"]
PACKAGES += [".compat.transformers", ".integrations", ".tags"]
# Programs are given these, so their constructors are no promise.
MADE_BY_LEXEL = {"AutoTokenizer", "Batch", "Check", "Conversation", "DecodeStream", "Manifest"}
MADE_BY_LEXEL |= {
    "Chunk",
    "ContextError",
    "Healed",
    "Mix",
    "Model",
    "Packed",
    "Parser",
    "Progress",
    "Reply",
    "Report",
    "Segment",
    "Selection",
    "Shards",
    "TagReport",
    "Tokenizer",
    "Windows",
}
FOR_THE_PAGES = ("/chat/<uuid:id>/", "/static/")
PROTOCOLS = {"__init__", "__call__", "__len__", "__getitem__", "__iter__", "__bool__", "__enter__"}


def python_lines(name, value):
    yield name
    if inspect.isclass(value):
        members = {}
        for base in reversed(value.__mro__):
            if base.__module__.startswith("lexel"):
                members |= dict.fromkeys(vars(base).get("__annotations__", {})) | vars(base)
        if value.__name__ in MADE_BY_LEXEL:
            members.pop("__init__", None)
        for member, item in members.items():
            if not member.startswith("_") or member in PROTOCOLS:
                yield from python_lines(f"{name}.{member}", getattr(item, "__func__", item))
    elif inspect.isfunction(value):
        for place, argument in enumerate(inspect.signature(value).parameters.values()):
            if argument.name not in ("self", "cls") and not argument.name.startswith("_"):
                how = f"at {place}" if argument.kind < argument.VAR_POSITIONAL else "by name"
                need = "required" if argument.default is argument.empty else "optional"
                is_variadic = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
                yield f"{name}({argument.name}) " + ("any" if is_variadic else f"{how}, {need}")


def command_lines(name):
    app = typer.Typer(add_completion=False)
    app.command()(import_module(f"lexel.cli.{name}").command)
    for parameter in typer.main.get_command(app).params:
        for flag in [*parameter.opts, *parameter.secondary_opts]:
            yield f"$ lexel {name} {flag}" + " required" * parameter.required


def route_lines():
    """Django is set up once in a process, so it gets one of its own."""
    script = """if True:
        import pathlib, tempfile, lexel.web.server as server
        with tempfile.TemporaryDirectory() as folder:
            server.set_up(pathlib.Path(folder))
            from lexel.web.urls import urlpatterns
            for entry in urlpatterns:
                for route in getattr(entry, "url_patterns", [entry]):
                    print(f"/{route.pattern}")
    """
    routes = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    return [route for route in routes if not route.startswith(FOR_THE_PAGES)]


def surface():
    lines = set(route_lines())
    for module in (import_module(f"lexel{package}") for package in PACKAGES):
        for name in module.__all__:
            lines.update(python_lines(f"{module.__name__}.{name}", getattr(module, name)))
    return lines.union(*map(command_lines, _COMMANDS))


def test_the_surface_is_the_stored_one():
    stored, current = set(STORED.read_text().splitlines()), surface()
    assert not stored - current, "these were promised"
    assert not current - stored, "make these private, or store them as new promises"


if __name__ == "__main__":
    promised = STORED.read_text().splitlines() if STORED.exists() else []
    STORED.write_text("".join(f"{line}\n" for line in sorted(surface().union(promised))))
