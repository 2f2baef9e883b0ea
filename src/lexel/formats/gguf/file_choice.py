"""Picking one model's files out of a repository or folder that holds several types of it."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from lexel.errors import InputError, NotFoundError

_FILE = re.compile(r"(?is)(.*?)(?:-(\d{5})-of-(\d{5}))?(\.gguf)")
_TYPE = re.compile(
    r"(?i)(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]{1,3})*|B?FP?(?:16|32)|[MN][XV]FP4(?:_MOE)?)"
    r"(?![a-z0-9])"
)


def model_files(names: Sequence[str], kind: str, place: object, usual: str = "") -> list[str]:
    """The parts, in order, of the model that `kind` means: a type, or the end of a file's name.

    Without `kind` it is the only model, or else the one of the type `usual`.
    """
    if not (models := _models(names)):
        raise NotFoundError(f"{place} holds no GGUF model")
    if not kind and len(models) == 1:
        return next(iter(models.values()))
    kind = kind or usual
    # A type comes first, so that "Q4_K_XL" does not also mean "UD-Q4_K_XL".
    found = [stem for stem in models if kind and _type(stem).lower() == kind.lower()]
    if not found and kind:
        wanted = match[1] if (match := _FILE.fullmatch(kind)) else kind
        ending = re.compile(rf"(?is)(?:.*[-._/])?{re.escape(wanted)}")
        found = [wanted] if wanted in models else list(filter(ending.fullmatch, models))
    if len(found) == 1:
        return models[found[0]]
    what = "several models" if found or not kind else "no model"
    what += f" of the type {kind}" if kind else ""
    raise InputError(f"{place} holds {what}; {advice(names, place, found)}")


def advice(names: Sequence[str], place: object, among: list[str] | None = None) -> str:
    """How to name each of the models; nothing if there is none."""
    stems = sorted(among or _models(names))
    types = [_type(stem).upper() for stem in stems]
    pairs = zip(types, stems, strict=True)
    choices = [kind if kind and types.count(kind) == 1 else f"{stem}.gguf" for kind, stem in pairs]
    return f"name one file as {place}:TYPE, where TYPE is {' or '.join(choices)}" if stems else ""


def _models(names: Sequence[str]) -> dict[str, list[str]]:
    """Each model's files, by their name without a part's number or the suffix."""
    models: dict[str, list[str]] = {}
    for match in filter(None, map(_FILE.fullmatch, names)):
        stem, part, count, suffix = match.groups()
        own_name = PurePosixPath(stem).name.lower()
        # These hold a model's vision part, and the statistics for quantizing it.
        if "mmproj" in own_name or ("imatrix" in own_name and not _type(own_name)):
            continue
        if part is None:  # a model that is there both whole and in parts is taken whole
            models[stem] = [match[0]]
        elif stem not in models:
            numbers = range(1, max(int(count), 1) + 1)
            models[stem] = [f"{stem}-{number:05}-of-{count}{suffix}" for number in numbers]
    return models


def _type(stem: str) -> str:
    """The last type in the file's name, or else in its folder's."""
    return "".join(_TYPE.findall(stem)[-1:])
