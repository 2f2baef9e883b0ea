"""A pattern's tree as a pattern of Python's `re`, which then finds the same matches."""

import re

from lexel._support.regex_trees import syntax
from lexel._support.regex_trees.sets import Ranges


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(_written(syntax.parse(pattern)))


def _written(tree: syntax.Tree) -> str:
    match tree:
        case syntax.Character(ranges):
            return _class(ranges)
        case syntax.Behind(ranges):
            return f"(?<={_class(ranges)})"
        case syntax.Sequence(parts):
            return "".join(map(_written, parts))
        case syntax.Choice(options):
            return f"(?:{'|'.join(map(_written, options))})"
        case syntax.Atomic(body):
            return f"(?>{_written(body)})"
        case syntax.Ahead(body, is_negated):
            return f"(?{'!' if is_negated else '='}{_written(body)})"
    count = f"{tree.least},{'' if tree.most is None else tree.most}"
    return f"(?:{_written(tree.body)}){{{count}}}{'?' * tree.is_lazy}"


def _class(ranges: Ranges) -> str:
    inside = "".join(rf"\U{first:08x}-\U{stop - 1:08x}" for first, stop in ranges)
    return f"[{inside}]" if inside else r"[^\s\S]"
