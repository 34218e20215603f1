"""Axes to draw on, bands, tables, and labels that stay plain text."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

COST_LABELS = {"qpu_seconds": "QPU seconds", "circuits": "Circuits", "shots": "Shots", "jobs": "Jobs"}


def panels(given: Any, rows: int, columns: int, size: tuple[float, float], **shared: Any) -> list[Axes]:
    """The user's `ax`, or a new figure with panels of `size` inches."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError('Plots need Matplotlib. Install it with: pip install ".[plot]"') from error
    if given is None:
        inches = (size[0] * columns, size[1] * rows)
        given = plt.subplots(rows, columns, figsize=inches, layout="constrained", **shared)[1]
    found = np.ravel(np.array(given, dtype=object)).tolist()
    if len(found) != rows * columns or not all(isinstance(axes, plt.Axes) for axes in found):
        raise ValueError(f"ax={given!r} does not fit this plot. Give {rows * columns} Matplotlib Axes.")
    return found


def named(name: str, items: Any, is_one: Callable[[Any], bool], kind: str) -> dict[str, Any]:
    """One item, a list or a mapping, as items by title. A single item's title is empty."""
    if is_one(items):
        return {"": items}
    if isinstance(items, Mapping):
        titled = {str(title): item for title, item in items.items()}
    else:
        titled = {str(i): item for i, item in enumerate(items, 1)} if isinstance(items, Iterable) else {}
    if not titled or not all(map(is_one, titled.values())):
        raise TypeError(f"{name}={items!r} cannot be drawn. Give {kind}, or a list or dict of them.")
    return titled


def legend(axes: Axes, handles: Mapping[str, Any]) -> None:
    """A legend whose labels may hold dollar signs or begin with an underscore."""
    box = axes.legend(list(handles.values()), ["label"] * len(handles))
    for text, label in zip(box.get_texts(), handles, strict=True):
        text.set(text=label, parse_math=False)


def quartiles(runs: Any) -> np.ndarray:
    """The lower quartile, median and upper quartile of (runs, costs)."""
    return np.quantile(runs, [0.25, 0.5, 0.75], axis=0)


def band(axes: Axes, costs: np.ndarray, three: np.ndarray, **style: Any) -> Line2D:
    """Draw `three` quartiles as a median and a band."""
    low, median, high = three
    (line,) = axes.plot(costs, median, **style)
    axes.fill_between(costs, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    return line


def text_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table whose columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows]


def html_table(heading: str, rows: Sequence[Sequence[str]], findings: Iterable[str] = ()) -> str:
    """A table for a notebook, with a heading above it and paragraphs below. The first row is its header."""
    cells = [("th", rows[0]), *(("td", row) for row in rows[1:])]
    table = "".join(
        f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>" for tag, row in cells
    )
    paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in findings)
    # Notebooks would typeset text between dollar signs, except within these classes.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(heading)}</b></p>'
        f'<table style="text-align: right">{table}</table>{paragraphs}</div>'
    )
