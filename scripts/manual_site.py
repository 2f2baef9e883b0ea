"""What `make docs` adds to MkDocs: a hook for the pages, and an extension for the reference."""

import re
from pathlib import Path

import griffe

SURFACE = Path(__file__).parent.parent / "tests/stored/public-surface.txt"


def on_page_markdown(markdown: str, **_: object) -> str:
    """GitHub needs a `|` escaped in a table's code, where MkDocs would show the backslash."""

    def unescape(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"(?m)^\|.*", unescape, markdown)


class Reference(griffe.Extension):
    """Show the public names as a user meets them. Griffe reads the source, and imports nothing."""

    def on_attribute_instance(self, *, attr: griffe.Attribute, agent: griffe.Visitor, **_: object):
        """The comment at the end of a field's line is its description."""
        line = agent.code.split("\n")[attr.endlineno - 1]
        if not attr.docstring and (comment := re.search(r"  # (?!noqa|type:)(.+)", line)):
            attr.docstring = griffe.Docstring(comment[1], parent=attr)
        if line.lstrip().startswith("self."):
            attr.value = None  # an expression from the constructor, and not a default
        if attr.module.name == "errors":
            attr.public = False  # only an error's message is promised

    def on_class_members(self, *, cls: griffe.Class, **_: object):
        """A `@lazy` method is a property."""
        for name, method in list(cls.members.items()):
            if method.is_function and any(str(one.value) == "lazy" for one in method.decorators):
                value = griffe.Attribute(name, lineno=method.lineno, annotation=method.returns)
                value.docstring, value.labels = method.docstring, {"property"}
                cls.set_member(name, value)

    def on_package(self, *, pkg: griffe.Module, **_: object):
        """A constructor, or another special method, is shown only if it is promised."""
        promised = set(SURFACE.read_text().splitlines())
        for name in promised:
            if re.fullmatch(r"lexel[a-z.]*\.[A-Z]\w+", name) and (cls := pkg[name[6:]]).is_class:
                for owner in (cls.final_target if cls.is_alias else cls, *cls.mro()):
                    for member in list(owner.members):
                        if member.startswith("__") and f"{name}.{member}" not in promised:
                            owner.del_member(member)
