"""Plots of how fits went. Each takes a result, a list of results, or a dict whose keys become labels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from .. import checks
from ..training.history import History
from .drawing import COST_LABELS, band, legend, named, panels, quartiles

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_UNITS = COST_LABELS | {"step": "Step"}
# More points or columns than this would not show.
_MOST_POINTS, _MOST_COLUMNS = 4000, 400
# The running mean of a long fit spans this share of it.
_SMOOTHING = 1 / 100
_MOST_STAGE_LINES = 60
# Matplotlib has no more colours than this.
_MOST_LINES = 10
_DEAD = "0.72"
_KIND = "a result of WSBD or Layerwise, such as model.fit_result"


def plot_loss(results: Any, against: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the loss that each step measured against the cost so far. Long fits get a running mean.

    A group of fits is drawn as its median and quartiles, and a fit that has ended keeps its last loss. For a
    fit by itself, a diamond marks where phase II of `Layerwise` begins. A single fit also shows its stages.

    Args:
        results: One or several results, or their histories. A list within the dict or list is a group, and so
            are more than ten single results.
        against: "qpu_seconds", "circuits", "shots", "jobs" or "step". By default QPU seconds if every fit
            took shots, and otherwise circuits.
        ax: The Axes to draw on.
    """
    groups = _groups(results)
    histories = [history for group in groups.values() for history in group]
    if against is None:
        against = "qpu_seconds" if all(history[-1].shots for history in histories) else "circuits"
    checks.choice("against", against, _UNITS)

    def cost(history: History) -> np.ndarray:
        return np.arange(1, len(history) + 1) if against == "step" else history.column(against)

    ends = [cost(history)[-1] for history in histories]
    if not all(ends):
        raise ValueError(f"against={against!r} is zero throughout a fit. Use 'circuits' or 'step'.")
    (axes,) = panels(ax, 1, 1, (7.0, 4.0))
    lines = {
        label: (_draw_group if len(group) > 1 else _draw_fit)(axes, group, [*map(cost, group)])
        for label, group in groups.items()
    }
    if len(histories) == 1 and histories[0].column("phase").any():
        _mark_stages(axes, histories[0], cost(histories[0]))
    axes.set(xlabel=_UNITS[against], ylabel="Loss", xscale="log" if max(ends) > 10 * min(ends) else "linear")
    if any(lines):
        legend(axes, lines)
    return axes


def plot_active(results: Any, ax: Any = None) -> list[Axes]:
    """Draw which parameters were active when, one panel for each result. Long fits pool their steps.

    A frozen parameter is white, and one that the fit found dead is grey.
    """
    images = {}
    for label, (history, dead) in _fits(results).items():
        pools = np.array_split(history.masks, min(len(history), _MOST_COLUMNS))
        edges = 0.5 + np.cumsum([0, *map(len, pools)])
        images[label] = edges, np.array([pool.mean(axis=0) for pool in pools]), dead
    return _draw_by_parameter(images, ax, "Blues", "Share of steps active")


def plot_importance(results: Any, ax: Any = None) -> list[Axes]:
    """Draw each parameter's importance over time, one panel for each result.

    Scores have no fixed unit, so each step's are shown relative to its highest.
    """
    images = {}
    for label, (history, dead) in _fits(results).items():
        steps, scores = history.importance
        highest = scores.max(axis=1, keepdims=True)
        edges = np.append(steps - 0.5, len(history) + 0.5)
        images[label] = edges, scores / np.where(highest > 0, highest, 1), dead
    return _draw_by_parameter(images, ax, "magma_r", "Relative importance")


def _is_fit(item: Any) -> bool:
    return isinstance(getattr(item, "history", item), History)


def _fits(results: Any) -> dict[str, tuple[History, tuple[int, ...]]]:
    """Each fit's history and dead parameters. A bare history does not know those."""
    titled = named("results", results, _is_fit, _KIND)
    fits = {
        label: (getattr(item, "history", item), getattr(item, "dead", ())) for label, item in titled.items()
    }
    if not all(history for history, _ in fits.values()):
        raise ValueError("results holds a fit of no steps, so there is nothing to draw. Raise its `maxiter`.")
    return fits


def _groups(results: Any) -> dict[str, list[History]]:
    def is_entry(item: Any) -> bool:
        return _is_fit(item) or (item is not results and isinstance(item, list | tuple))

    entries = named("results", results, is_entry, _KIND)
    groups = {label: [history for history, _ in _fits(entry).values()] for label, entry in entries.items()}
    if len(groups) > _MOST_LINES and all(len(group) == 1 for group in groups.values()):
        return {f"{len(groups)} fits": [history for (history,) in groups.values()]}
    return groups


def _smoothed(history: History) -> np.ndarray:
    return uniform_filter1d(history.column("loss"), int(len(history) * _SMOOTHING / 2) * 2 + 1)


def _draw_fit(axes: Axes, group: list[History], costs: list[np.ndarray]) -> Line2D:
    (history,), (cost,) = group, costs
    smooth = _smoothed(history)
    shown = np.linspace(0, len(cost) - 1, min(len(cost), _MOST_POINTS)).astype(int)
    (line,) = axes.plot(cost[shown], smooth[shown], marker="o" if len(cost) == 1 else "")
    axes.plot(cost[shown], history.column("loss")[shown], color=line.get_color(), alpha=0.2, lw=0.6, zorder=1)
    if (change := np.flatnonzero(np.diff(history.column("phase"))) + 1).size:
        axes.plot(cost[change], smooth[change], "D", color=line.get_color(), markeredgecolor="k", zorder=3)
    return line


def _draw_group(axes: Axes, group: list[History], costs: list[np.ndarray]) -> Line2D:
    every = np.unique(np.concatenate(costs))
    shown = every[np.linspace(0, len(every) - 1, min(len(every), _MOST_COLUMNS)).astype(int)]
    losses = [np.interp(shown, cost, _smoothed(history)) for history, cost in zip(group, costs, strict=True)]
    return band(axes, shown, quartiles(losses), marker="o" if len(shown) == 1 else "")


def _mark_stages(axes: Axes, history: History, cost: np.ndarray) -> None:
    changes = cost[np.flatnonzero(np.diff(history.column("stage")))]
    for change in changes if len(changes) <= _MOST_STAGE_LINES else ():
        axes.axvline(change, color="0.88", lw=0.6, zorder=0)
    for phase, name in ((1, "Phase I"), (2, "Phase II")):
        if (span := cost[history.column("phase") == phase]).size:
            # Either phase may be narrow, so the names grow away from their border.
            x, align = (span[-1], "right") if phase == 1 else (span[0], "left")
            axes.text(x, 1.01, f" {name} ", ha=align, va="bottom", transform=axes.get_xaxis_transform())
            if phase == 1:
                axes.axvspan(span[0], span[-1], color="0.95", zorder=-1)


def _draw_by_parameter(
    images: dict[str, tuple[np.ndarray, np.ndarray, tuple[int, ...]]], ax: Any, colours: str, meaning: str
) -> list[Axes]:
    found = panels(ax, len(images), 1, (7.0, 3.0))
    for axes, (label, (edges, values, dead)) in zip(found, images.items(), strict=True):
        rows = np.arange(values.shape[1] + 1) - 0.5
        mesh = axes.pcolormesh(edges, rows, values.T, cmap=colours, vmin=0, vmax=1, rasterized=True)
        if dead:
            bars = axes.barh(dead, np.ptp(edges), 1, edges[0], color=_DEAD, linewidth=0, antialiased=False)
            axes.legend(
                [bars], ["Dead"], loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderpad=0
            )
            axes.set_ylim(rows[0], rows[-1])
        axes.set(xlabel="Step", ylabel="Parameter")
        axes.set_title(label, parse_math=False)
        axes.locator_params(integer=True)
    found[0].figure.colorbar(mesh, ax=found, label=meaning, aspect=20 * len(found))
    return found
