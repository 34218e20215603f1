"""Compare optimizers by the true loss that they reach for what they spend."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import checks
from ..adapters import problem_of
from ..adapters.peers import check_peer, seeded
from ..cost import Budget, BudgetExhausted, Cost, Prices
from ..optimizers.base import BaseOptimizer
from ..problems.function import CircuitFunction
from ..problems.objective import CircuitObjective
from ..problems.problem import CircuitProblem
from ..runners.connection import Execution
from ..runners.metering import Meter
from ..training.history import LiveRecord
from ..training.progress import progress_bar
from ..training.result import Result
from .drawing import COST_LABELS, band, html_table, legend, panels, quartiles, text_table
from .trials import Trace, Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The shares of the budget at which runs are judged, four to a doubling, and the table's places among them.
_SHARES = 2 ** (np.arange(-96, 1) / 4)
_COLUMNS = (-17, -9, -1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """What `compare` found. It prints as a table. Each dict has an entry for each optimizer.

    Attributes:
        unit: What `costs` counts: "qpu_seconds", "circuits", "shots" or "jobs".
        costs: Where runs are judged, up to the budget.
        losses: (seeds, costs): the true loss of the point that each run held once it had spent that much.
        x: (seeds, parameters): the point where each run ended.
        spent: The whole `Cost` of each run.
    """

    unit: str
    costs: np.ndarray
    losses: dict[str, np.ndarray]
    x: dict[str, np.ndarray]
    spent: dict[str, list[Cost]]

    def cost_to(self, loss: float) -> dict[str, float]:
        """The least of `costs` from which each optimizer's median stays at or below `loss`, or infinity."""
        costs = np.append(self.costs, math.inf)
        above = {name: np.flatnonzero(np.median(runs, axis=0) > loss) for name, runs in self.losses.items()}
        return {name: float(costs[places.max(initial=-1) + 1]) for name, places in above.items()}

    def plot(self, minimum: float | None = None, ax: Axes | None = None) -> Axes:
        """Draw the medians and quartiles. With `minimum`, draw the excess over it on a log scale."""
        least = min(runs.min() for runs in self.losses.values())
        if minimum is not None and not minimum <= least + 1e-9 * abs(least):
            raise ValueError(f"minimum={minimum!r} is above a loss that was reached. Give {least} or less.")
        (axes,) = panels(ax, 1, 1, (7.0, 4.0))
        lines = {}
        for name, runs in self.losses.items():
            shown = runs if minimum is None else np.maximum(runs - minimum, 1e-16)
            lines[name] = band(axes, self.costs, quartiles(shown))
        axes.set(xscale="log", xlabel=COST_LABELS[self.unit], ylabel="True loss")
        if minimum is not None:
            axes.set(yscale="log", ylabel=f"True loss above {minimum:.6g}")
        legend(axes, lines)
        return axes

    def __repr__(self) -> str:
        return "\n".join([self._heading(), "", *text_table(self._table())])

    def _repr_html_(self) -> str:
        return html_table(self._heading(), self._table())

    def _heading(self) -> str:
        starts = len(next(iter(self.x.values())))
        return f"True loss against {COST_LABELS[self.unit]}: median [quartiles] of {starts} runs"

    def _table(self) -> list[list[str]]:
        found = {name: quartiles(runs) for name, runs in self.losses.items()}
        digits = _digits(np.array([median for _, median, _ in found.values()]))
        rows = [["", *(f"At {_amount(self.costs[place])}" for place in _COLUMNS), "Spent"]]
        for name, three in found.items():
            columns = three[:, _COLUMNS].T
            cells = [f"{mid:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]" for low, mid, high in columns]
            spent = np.median([getattr(cost, self.unit) for cost in self.spent[name]])
            rows.append([name, *cells, _amount(spent)])
        return rows


def compare(
    problem: Any,
    optimizers: Any,
    *,
    budget: Budget,
    seeds: int = 10,
    x0: Any = None,
    prices: Prices | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Run each optimizer from the same starts, under the same budget, and judge it by the true loss.

    The optimizers see `problem` on its own primitive, with its noise. The true loss is that of the ideal
    circuit over all samples, and nobody pays for it. A primitive on a real device is refused.

    Args:
        problem: An `Energy` or a `Problem`.
        optimizers: A dict by name, or a list, of any of Qiskit's optimizers and ours. Copies of them run.
        budget: The limit on each run. It replaces an optimizer's own, as do `prices` and the seeds.
        seeds: The number of runs of each optimizer.
        x0: One start for all seeds, or a row for each. By default they are uniform in [−π, π].
        prices: What quantum work costs. By default they follow the problem.
        progress: Whether to show a progress bar. By default long comparisons do, unless output is piped.
    """
    named, seeds = _named(optimizers), checks.count("seeds", seeds)
    circuit = _simulated(problem, prices)
    unit = _unit(budget, circuit)
    starts, costs = _starts(x0, seeds, circuit.size), budget.limits[unit] * _SHARES
    true_loss = CircuitFunction(replace(circuit, execution=Execution()), None)
    true_loss(starts[0])  # a circuit that cannot be judged is refused before any run

    losses = {name: np.empty((seeds, len(costs))) for name in named}
    ends = {name: np.empty(starts.shape) for name in named}
    spent: dict[str, list[Cost]] = {name: [] for name in named}
    with progress_bar(progress, desc="compare", total=seeds * len(named), unit=" runs") as bar:
        for seed, start in enumerate(starts):
            for name, optimizer in named.items():
                trace = Trace(costs, unit, start)
                run = _ours if isinstance(optimizer, BaseOptimizer) else _peer
                spent[name].append(run(optimizer, circuit, trace, budget, seed))
                points = trace.answers()[0]
                distinct, places = np.unique(points, axis=0, return_inverse=True)
                losses[name][seed], ends[name][seed] = true_loss(distinct)[places.ravel()], points[-1]
                bar.update()
    # Keep one cost at which nobody has moved yet.
    moved = np.any([(found != found[:, :1]).any(axis=0) for found in losses.values()], axis=0)
    first = np.clip(np.append(moved, True).argmax() - 1, 0, len(costs) + _COLUMNS[0]).item()
    losses = {name: found[:, first:] for name, found in losses.items()}
    return Comparison(unit=unit, costs=costs[first:], losses=losses, x=ends, spent=spent)


def _ours(optimizer: BaseOptimizer, problem: CircuitProblem, trace: Trace, budget: Budget, seed: int) -> Cost:
    settings = optimizer.settings

    def fit(note: Callable[[LiveRecord], None]) -> Result:
        def callback(step: LiveRecord) -> Any:
            note(step)
            return settings["callback"] and settings["callback"](step)

        shared = {"budget": budget, "prices": None, "seed": seed, "progress": False, "checkpoint": None}
        return type(optimizer)(**settings | shared | {"callback": callback}).minimize(problem, trace.start)

    return trace.follow(fit).cost


def _peer(optimizer: Any, problem: CircuitProblem, trace: Trace, budget: Budget, seed: int) -> Cost:
    # Like Qiskit's own gradients, it pays for dead parameters too.
    meter, rng = Meter(budget), np.random.default_rng([seed, 2])
    objective = CircuitObjective.of(problem, meter, rng, prune=False)
    trial = Trial(objective, trace, objective.info.capabilities.precise)
    with seeded(seed), suppress(BudgetExhausted):
        trial.report(trial.minimize(optimizer).x)
    return meter.spent


def _named(optimizers: Any) -> dict[str, Any]:
    if isinstance(optimizers, Mapping):
        pairs = [(str(name), optimizer) for name, optimizer in optimizers.items()]
    else:
        listed = optimizers if isinstance(optimizers, Iterable) else [optimizers]
        pairs = [(type(optimizer).__name__, optimizer) for optimizer in listed]
    for name, optimizer in pairs:
        check_peer(name, optimizer)
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(
            f"The optimizers are named {[name for name, _ in pairs]}. Give a dict with a name for each."
        )
    return dict(pairs)


def _simulated(problem: Any, prices: Prices | None) -> CircuitProblem:
    checks.optional_instance("prices", prices, Prices, "Prices, such as Prices(job=3.0, shot=1.2e-5)")
    if not isinstance(problem, CircuitFunction):
        raise TypeError(
            f"problem={problem!r} has no true loss to judge by. Give an Energy, or a Problem such as "
            "Problem(model.neural_network, X, y, loss='cross_entropy')."
        )
    circuit = problem_of(problem)
    if circuit.billed:
        raise ValueError(
            "This problem runs on a real device, where every run would spend the whole budget. "
            "Compare under its simulated noise, with Estimator(backend) or Sampler(backend) from "
            "qiskit_wsbd.primitives."
        )
    return replace(circuit, execution=replace(circuit.execution, prices=prices or circuit.execution.prices))


def _unit(budget: Any, problem: CircuitProblem) -> str:
    """The unit that the runs are compared in."""
    if not isinstance(budget, Budget):
        raise TypeError(f"budget={budget!r} is not a Budget. Give one such as Budget(qpu_seconds=600).")
    if budget.seconds is not None:
        raise ValueError(f"{budget!r} limits wall time. Give qpu_seconds, circuits, shots or jobs.")
    unit = next(iter(budget.limits))
    if unit == "shots" and not problem.execution.most_shots:
        raise ValueError(f"{budget!r} limits shots, but the problem is exact. Limit circuits instead.")
    return unit


def _starts(x0: Any, seeds: int, size: int) -> np.ndarray:
    if x0 is None:
        return np.random.default_rng(0).uniform(-np.pi, np.pi, (seeds, size))
    if np.shape(x0) not in ((size,), (seeds, size)):
        raise ValueError(f"x0 has shape {np.shape(x0)}. Give {size} values, or {seeds} rows of them.")
    return np.array([checks.start(row) for row in np.broadcast_to(x0, (seeds, size))])


def _digits(medians: np.ndarray) -> int:
    """The decimals that show the progress, whatever constant the loss holds, and tell the ends apart."""
    medians = np.nan_to_num(medians, posinf=0)
    progress = np.ptp(medians) or 1
    gap = np.diff(np.unique(medians[:, -1])).min(initial=progress)
    return max(1 - math.floor(math.log10(np.clip(gap, progress / 1e5, progress / 100))), 0)


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"
