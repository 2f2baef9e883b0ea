"""Write src/lexel/_support/regex_trees/sets.json by asking Oniguruma about every code point."""

import json
from itertools import pairwise
from pathlib import Path

from regex import _regex

from lexel._support.regex import matches
from lexel.errors import InputError

TARGET = Path(__file__).resolve().parent.parent / "src/lexel/_support/regex_trees/sets.json"
EVERY_CHARACTER = "".join(map(chr, range(0x110000)))
POSIX = "alnum alpha ascii blank cntrl digit graph lower print punct space upper xdigit word"


def ranges_of(source: str) -> tuple[tuple[int, int], ...]:
    return tuple(matches(f"(?:{source})++", EVERY_CHARACTER))


def sources() -> dict[str, str]:
    """Each name to try. Oniguruma lists none, so Unicode's are taken from the `regex` package."""
    known = _regex.get_properties()
    names = {*known, *known["GENERALCATEGORY"][1], *known["SCRIPT"][1], *POSIX.split()}
    names |= {"Any", "Assigned", "Newline", "NoBlock", *(f"In{b}" for b in known["BLOCK"][1])}
    found = {name.lower().replace("_", ""): rf"\p{{{name}}}" for name in names}
    found |= {f"[:{name}:]": f"[[:{name}:]]" for name in POSIX.split()}
    return found | {source: source for c in "dswh" for source in (rf"\{c}", rf"[\{c}]")}


def cases() -> list[str]:
    """The characters that the flag i takes for each other."""
    spans = ranges_of(r"[\p{Cased}\p{CWCM}\p{CWCF}]")
    cased = "".join(EVERY_CHARACTER[first:stop] for first, stop in spans)
    groups = set()
    for character in cased:
        # A class that is negated never matches several characters for one.
        found = matches(rf"(?!(?i:[^\x{{{ord(character):X}}}])).", cased)
        groups.add("".join(cased[start] for start, _ in found))
    return sorted(group for group in groups if len(group) > 1)


def main() -> None:
    numbers: dict[tuple[tuple[int, int], ...], int] = {}
    names = {}
    for name, source in sorted(sources().items()):
        try:
            names[name] = numbers.setdefault(ranges_of(source), len(numbers))
        except InputError:  # Oniguruma has no such name
            continue
    edges = ([0, *(edge for pair in ranges for edge in pair)] for ranges in numbers)
    steps = [[later - earlier for earlier, later in pairwise(row)] for row in edges]
    tables = {"names": names, "steps": steps, "cases": cases()}
    lines = (f'"{key}":{json.dumps(rows, separators=",:")}' for key, rows in tables.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
