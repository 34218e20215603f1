"""Quality against cost for every task, and the README's headline."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from qiskit_wsbd.diagnostics.drawing import band

from .conditions import CONDITIONS, GROUPS
from .curves import Curve
from .parts import Plan
from .scoring import Comparison, Scores
from .tables import comparisons

_OURS, _FIRST, _HARDER = "#6929c4", "#4d5358", "#d2691e"
_TIERS = (
    (False, "best tuned peer", _FIRST),
    (True, "harder tier: peers with our averaging and shots", _HARDER),
)


def draw(plan: Plan, headline: Path) -> None:
    """Save the sheets of curves beside the results, and the README's plot at `headline`."""
    folder = plan.store.folder
    folder.mkdir(parents=True, exist_ok=True)
    found = {condition: comparisons(plan, condition) for condition in CONDITIONS}
    shots = found["free"] + found["device"]
    random = {name: _of("random", panels) for name, panels in (found | {"free": shots}).items()}
    sheets = {
        **{name: (random[name], CONDITIONS[name]) for name in ("free", "fixed", "floor")},
        "exact": (found["exact"], CONDITIONS["exact"]),
        **{group: (_of(group, shots), GROUPS[group]) for group in ("molecules", "good")},
    }
    for name, (panels, title) in sheets.items():
        if panels:
            _sheet(panels, title).savefig(folder / f"cost-{name}.png", dpi=72)
    if scored := Scores(comparison for comparison in found["free"] if comparison.targets):
        _headline(scored).savefig(headline, dpi=100)


def _of(group: str, found: list[Comparison]) -> list[Comparison]:
    return [comparison for comparison in found if comparison.setting.task.group == group]


def _sheet(panels: list[Comparison], title: str) -> Figure:
    rows = math.ceil(len(panels) / 5)
    figure = Figure((15, 2.8 * rows + 0.8), layout="constrained")
    for index, comparison in enumerate(panels):
        _panel(figure.add_subplot(rows, 5, index + 1), comparison)
    figure.suptitle(f"{title}: medians and quartiles. Dotted lines are the targets; † is held out.")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _panel(axes: Axes, comparison: Comparison) -> None:
    """Each tier is drawn as the best of its finalists at each cost."""
    setting = comparison.setting
    costs = setting.checkpoints(setting.horizons[-1])
    lines = [(comparison.curve.quartiles[:, : len(costs)], "WSBD()", _OURS)]
    for harder, label, color in _TIERS:
        curves = [Curve.load(peer) for peer in comparison.peers["finalists"] if peer["harder"] == harder]
        if curves:
            best = [min(curves, key=lambda curve, cost=cost: curve.at(cost)) for cost in costs]
            pairs = zip(best, costs, strict=True)
            lines.append(
                (np.array([[c.at(cost, q) for q in c.quartiles] for c, cost in pairs]).T, label, color)
            )
    axes.set(xscale="log", yscale="log")
    for quartiles, label, color in lines:
        band(axes, costs, quartiles, color=color, label=label)
    for target in comparison.targets:
        axes.axhline(target, color="black", linestyle=":", linewidth=0.7)
    lowest = min(comparison.targets, default=comparison.curve.quartiles[1, 0])
    if setting.task.learning and lowest > comparison.curve.quartiles[1, 0] / 25:
        axes.set_yscale("linear")
    else:
        axes.set_ylim(bottom=max(axes.get_ylim()[0], lowest / 30))
    loss = "test loss" if setting.task.group == "random" else "excess training loss"
    axes.set(
        title=setting.task.label + ", Heron" * (setting.condition == "device"),
        xlabel="modelled QPU seconds" if setting.shots else "circuits",
        ylabel=loss if setting.task.learning else "energy error",
    )


def _caption(task: Scores) -> str:
    unreached = f", {task.unreached} of {len(task.ratios())} unreached" * bool(task.unreached)
    return task[0].setting.task.title + " (held out)" * task[0].setting.task.held_out + unreached


def _headline(found: Scores) -> Figure:
    figure = Figure((8, 1.2 + 0.28 * len(found)), layout="constrained")
    axes = figure.add_subplot()
    ordered = sorted(found, key=lambda c: ([*GROUPS].index(c.setting.task.group), c.setting.task.learning))
    each = [Scores([comparison]) for comparison in ordered]
    for (harder, label, _), color, offset in zip(_TIERS, (_OURS, _HARDER), (-0.2, 0.2), strict=True):
        # A task with no target reached has no bar, only its count.
        ratios = np.nan_to_num([task.mean(harder) for task in each], nan=1)
        label = f"{label}: mean {found.summary(harder)}"
        bars = axes.barh(np.arange(len(ordered)) + offset, ratios - 1, 0.38, left=1, color=color, label=label)
        labels = ["" if math.isnan(task.mean(harder)) else f"{task.mean(harder):.1f}" for task in each]
        axes.bar_label(bars, labels, padding=2, fontsize=8)
    axes.set_yticks(range(len(ordered)), list(map(_caption, each)))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.xaxis.set(major_formatter=FormatStrFormatter("%g×"), minor_formatter=NullFormatter())
    axes.set_xlabel("peer's modelled QPU time ÷ WSBD's, to the same quality")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", frameon=False)
    return figure
