"""The tags of the 52K vocabulary, and a check of text that is tagged for D-CoT."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from lexel.tokenizer import Tokenizer

__all__ = ["Segment", "TagReport", "check_dcot_tags"]

AGENTS = ("orchestrator", "math", "code", "debug", "finance")
CHAINS = 32
DCOT_TAGS = ("<TEMP_LOW>", "<TEMP_MID>", "<TEMP_HIGH>")
CHAIN_TAGS = tuple(f"<|chain:{number}|>" for number in range(CHAINS))


def skill_tags(skills: tuple[str, ...] = AGENTS) -> tuple[str, ...]:
    return tuple(f"<|skill:{skill}|>" for skill in skills)


_UNCLOSED_DCOT = r"</?TEMP_(?:LOW|MID|HIGH)"
_ANY_TAG = rf"<[^<>\n]{{1,80}}>|{_UNCLOSED_DCOT}|<\|(?:skill|chain):[\w-]{{0,40}}\|?"
_SKILL_OR_CHAIN = r"(?i)<[\s/]*\|[\s/]*(skill|chain)\b|<(skill|chain):"
_SHORT_NAME = r"<[\s/|]*([A-Za-z]\w*(?:[ :=.-]+\w*)?)[\s/|]*>"  # which "< b and c >" is not
_NEAR_DCOT = r"TEMP(?![A-Za-z]).*|(?i:te?mp[ _:=.-]*(low?|mid(dle)?|med(ium)?|hi(gh)?))"
_ENDS_OF_REASONING = ("<answer>", "</answer>", "<|im_start|>", "<|im_end|>", "<|eos|>")


@dataclass(frozen=True)
class Segment:
    """A stretch of reasoning. It runs to the next D-CoT tag, the answer or the end of the turn."""

    tag: str  # such as "<TEMP_LOW>"
    text: str  # without the whitespace around it
    start: int  # where the tag begins in the checked text
    end: int


@dataclass(frozen=True)
class TagReport:
    """True when the text is well tagged."""

    segments: list[Segment]
    problems: list[str]

    def __bool__(self) -> bool:
        return not self.problems


def check_dcot_tags(text: str, *, tokenizer: Tokenizer | None = None) -> TagReport:
    """Find the D-CoT segments of `text`, and whatever is wrong with its tags.

    Skill and chain tags must be markers of `tokenizer`, which by default is `lexel-52k`.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be a str, not {type(text).__name__}")
    if not isinstance(tokenizer, Tokenizer | None):
        raise TypeError(f"tokenizer must be what lexel.load gives, not {type(tokenizer).__name__}")
    known = {*CHAIN_TAGS, *skill_tags()} if tokenizer is None else tokenizer.markers
    faults: list[tuple[int, str]] = []
    edges: list[tuple[int, str]] = []
    for start, tag in _outside_thought(text, faults):
        if tag in DCOT_TAGS or tag in _ENDS_OF_REASONING:
            edges.append((start, tag))
        elif fault := _fault_of(tag, known):
            faults.append((start, fault))
    ends = [start for start, _ in edges[1:]] + [len(text)]
    segments = [
        Segment(tag, text[start + len(tag) : end].strip(), start, end)
        for (start, tag), end in zip(edges, ends, strict=False)
        if tag in DCOT_TAGS
    ]
    faults += [(s.start, f"{s.tag} opens an empty segment") for s in segments if _is_empty(s)]
    problems = [f"character {start}: {fault}" for start, fault in sorted(faults)]
    if not segments:
        problems.append(f"no D-CoT tag outside <think>; the tags are {', '.join(DCOT_TAGS)}")
    return TagReport(segments, problems)


def _outside_thought(text: str, faults: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Each tag that is more than talk inside <think>. Unbalanced blocks are added to `faults`."""
    opened: dict[str, int] = {}
    for match in re.finditer(_ANY_TAG, text):
        start, tag = match.start(), match[0]
        if "<think>" in opened and tag not in ("<think>", "</think>"):
            continue
        if tag in opened:
            faults.append((start, f"{tag} opens again before it is closed"))
        elif tag in ("<think>", "<answer>"):
            opened[tag] = start
        elif tag in ("</think>", "</answer>") and opened.pop(tag.replace("/", ""), None) is None:
            faults.append((start, f"{tag} closes nothing"))
        yield start, tag
    faults += [(start, f"{tag} is never closed") for tag, start in opened.items()]


def _fault_of(tag: str, known: Container[str]) -> str | None:
    if kind := re.match(_SKILL_OR_CHAIN, tag):
        name = (kind[1] or kind[2]).lower()
        return None if tag in known else f"{tag!r} is not a {name} tag of the vocabulary"
    if tag.replace("</", "<") in DCOT_TAGS:
        return f"{tag} is a closing tag, and D-CoT has none"
    if re.match(_UNCLOSED_DCOT, tag) or _is_near_dcot(tag):
        return f"{tag!r} is misspelt; the tags are {', '.join(DCOT_TAGS)}"
    return None


def _is_near_dcot(tag: str) -> bool:
    """Reasoning quotes code, so `Vec<TempId>` and `<emp_id>` must not count."""
    from difflib import get_close_matches

    if not (match := re.fullmatch(_SHORT_NAME, tag)):
        return False
    if re.fullmatch(_NEAR_DCOT, name := match[1].strip()):
        return True
    may_be_typo = name.isupper() or (name[0] in "tT" and not name.isalpha())
    spellings = ("TEMPLOW", "TEMPMID", "TEMPHIGH")
    letters = re.sub("[^A-Z]", "", name.upper())
    return may_be_typo and bool(get_close_matches(letters, spellings, cutoff=0.8))


def _is_empty(segment: Segment) -> bool:
    return not re.sub(r"<\|[^<>|]{1,80}\|>|</?think>", "", segment.text).strip()
