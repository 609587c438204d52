"""The look that all plots share."""

import re
import textwrap
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
GREY = "#8a8a8a"
WIDTH = 7.2
type Legend = Sequence[tuple[object, dict[str, Any]]]


def plain_text() -> Any:
    """A context or decorator in which no style hands labels to TeX, which would run them."""
    return rc_context({"text.usetex": False})


def text(label: object, width: int = 30) -> str:
    """A user's label, shortened if long, and never read as mathematics."""
    label = str(label)
    label = label if len(label) <= width else label[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return label.replace("$", r"\$")


def shades(count: int) -> list[Any]:
    """Distinct colours for a few things, and a ramp for many."""
    if count <= len(COLOURS):
        return list(COLOURS[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.92, count)))


def panels(
    titles: Sequence[object],
    x_label: str,
    y_label: str,
    *,
    columns: int = 4,
    height: float = 1.5,
    left: float = 0.7,
    gap: float = 0.45,
    legend: Legend = (),
) -> tuple[Figure, list[Any]]:
    """A figure with a panel for each title, and a legend of (label, line style) below.

    Margins are set in inches, because an automatic layout would draw everything twice.
    """
    columns = min(columns, len(titles))
    columns = 3 if columns == 4 and len(titles) in (5, 6, 9) else columns
    rows = ceil(len(titles) / columns)
    longest = max((len(text(label)) for label, _ in legend), default=0)
    across = int(WIDTH / (0.6 + 0.065 * longest))
    lines = ceil(len(legend) / across)
    bottom, between = 0.55 + 0.2 * lines, 0.5
    top = 0.3 if any(titles) else 0.12
    total = bottom + rows * height + (rows - 1) * between + top
    width = (WIDTH - left - 0.15 - (columns - 1) * gap) / columns
    figure, axes = Figure(figsize=(WIDTH, total)), []
    size = 9 if max(len(str(title)) for title in titles) <= width * 14 else 7
    for i, title in enumerate(titles):
        row, column = divmod(i, columns)
        x, y = left + column * (width + gap), total - top - height - row * (height + between)
        panel = figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total))
        panel.set_title(text(title, int(width * 19)), fontsize=size, y=1.0)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8, length=3)
        for axis, room in ((panel.xaxis, width), (panel.yaxis, height)):
            axis.set_major_locator(MaxNLocator(min(int(room * 1.6) + 2, 7), steps=[1, 2, 5, 10]))
            # Fixing these spares matplotlib from measuring every tick to place an empty label.
            axis.set_label_coords(0, 0)
        axes.append(panel)
    middle = (left + (WIDTH - left - 0.15) / 2) / WIDTH
    figure.text(middle, (bottom - 0.42) / total, x_label, ha="center", fontsize=9)
    wrapped = textwrap.fill(y_label, int((total - bottom) * 15))
    centre = (total + bottom - top) / 2 / total
    figure.text(0.06 / WIDTH, centre, wrapped, va="center", ma="center", rotation=90, fontsize=9)
    if legend:
        _add_legend(figure, legend, across=ceil(len(legend) / lines))
    return figure, axes


def _add_legend(figure: Figure, legend: Legend, across: int) -> None:
    # matplotlib fills a legend by columns, but readers go along the rows.
    entries = [entry for column in range(across) for entry in legend[column::across]]
    handles = [Line2D([], [], **style) for _, style in entries]
    # It would also hide any label that starts with an underscore.
    labels = [re.sub("^_", "\N{ZERO WIDTH SPACE}_", text(label)) for label, _ in entries]
    look: dict[str, Any] = {"frameon": False, "fontsize": 8, "borderaxespad": 0, "borderpad": 0.2}
    figure.legend(handles, labels, loc="lower center", ncols=across, **look)


def mark_occasions(panel: Any, places: np.ndarray, labels: Sequence[object]) -> None:
    """Label the occasions, leaving out any that would run into the one before."""
    names, room = [text(label, 12) for label in labels], panel.get_position().width * WIDTH
    needed, shown = (max(map(len, names)) + 1) * 0.07 * np.ptp(places) / room, [0]
    for i in range(1, len(places)):
        if places[i] - places[shown[-1]] >= needed:
            shown.append(i)
    panel.set_xticks(places[shown], [names[i] for i in shown])
