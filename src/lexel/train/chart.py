"""A bar chart of bytes per token, by domain and tokenizer."""

from collections.abc import Mapping
from pathlib import Path

from lexel._support.extras import require
from lexel._support.files import writing
from lexel.errors import InputError

_FORMATS = ("svg", "png", "pdf")


def check_chart_path(path: Path) -> None:
    if path.suffix.lower()[1:] not in _FORMATS:
        raise InputError(f"{path}: a chart's name must end in .{', .'.join(_FORMATS)}")
    require("train", "matplotlib")


def draw(bytes_per_token: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """`bytes_per_token` is by tokenizer, and then by domain."""
    import matplotlib
    from matplotlib.figure import Figure

    domains = list(next(iter(bytes_per_token.values())))
    thickness = 0.8 / len(bytes_per_token)
    height = min(1.5 + 0.25 * len(domains) * len(bytes_per_token), 100)
    with matplotlib.rc_context({"text.parse_math": False}):  # a name may hold dollar signs
        figure = Figure(figsize=(8, height), layout="constrained")
        axes = figure.subplots()
        groups = []
        for number, values in enumerate(bytes_per_token.values()):
            places = [row + (number + 0.5) * thickness - 0.4 for row in range(len(domains))]
            groups.append(axes.barh(places, list(values.values()), thickness))
            axes.bar_label(groups[-1], fmt="%.2f", padding=3, fontsize=8)
        axes.set_yticks(range(len(domains)), domains)
        axes.invert_yaxis()
        axes.set_xlabel("bytes per token (more is better)")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(groups, list(bytes_per_token), loc="outside upper center", ncols=2)
        with writing(path) as file:
            figure.savefig(file, format=path.suffix.lower()[1:])
