"""A dry run: the real optimizer, on a runner that charges the primitive's prices and sends nothing."""

from __future__ import annotations

import math
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..cost import UNITS, Cost
from ..problems.objective import CircuitObjective
from ..problems.problem import CircuitProblem
from ..runners.dry_run import dry_runner
from ..simulator import is_quick
from .history import LiveRecord
from .host import Host
from .run import Run
from .setup import Recipe, prepare

# After this long, the rest of the fit is extrapolated.
_SECONDS = 5.0


@dataclass(frozen=True)
class Estimate:
    """What a fit would cost, from `optimizer.estimate`.

    Attributes:
        first_step: The cost of the first step.
        step: The mean cost of a step.
        gradient: The cost of one full parameter-shift gradient: all parameters, samples and shots.
        fit: The whole fit, final evaluation included. None if nothing but convergence would end it, and
            the circuit is too large to see when.
        steps: Its number of steps, or None likewise.
        basis: What ends the fit, and how that was found.
    """

    first_step: Cost
    step: Cost
    gradient: Cost
    fit: Cost | None
    steps: int | None
    basis: str

    def __repr__(self) -> str:
        rows = {"first step": self.first_step, "mean step": self.step, "full gradient": self.gradient}
        if self.fit is not None:
            rows[f"fit of {self.steps:,} steps"] = self.fit
        lines = [f"{'Modelled cost':<22}{'jobs':>8}{'circuits':>14}{'shots':>16}{'QPU seconds':>14}"]
        lines += [
            f"{name:<22}{cost.jobs:>8,}{cost.circuits:>14,}{cost.shots:>16,}{cost.qpu_seconds:>14,.1f}"
            for name, cost in rows.items()
        ]
        return "\n".join([*lines, self.basis])


def first_step(recipe: Recipe, problem: CircuitProblem, x0: np.ndarray) -> Cost:
    """The cost of one step, found without simulating anything."""
    fit = _dry_run(recipe, problem, x0, simulate=False).fit
    fit.advance()
    return fit.objective.meter.spent


def estimate(recipe: Recipe, problem: CircuitProblem, x0: Any = None) -> Estimate:
    """Price a fit from `x0`, or from a random point."""
    start = np.random.default_rng(0).uniform(0, 1, problem.size) if x0 is None else np.array(x0, dtype=float)
    run, ideal = _dry_run(recipe, problem, start), is_quick(problem.model.lowered, problem.readout)
    objective, history, deadline = run.fit.objective, run.fit.history, math.inf
    assert isinstance(objective, CircuitObjective)
    limited = run.maxiter is not None or any(unit in UNITS for unit in objective.meter.limits)

    def out_of_time(record: LiveRecord) -> bool:
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + _SECONDS)  # the first step may have compiled code
        return time.monotonic() > deadline or (not ideal and not limited and record.step >= 20)

    run.callback, run.fit.automatic = out_of_time, run.fit.automatic and ideal
    run.complete(progress=False)

    first = history[0].cost if history else first_step(recipe, problem, start)
    steps, stepping, more = len(history), history[-1].cost if history else first, 0.0
    how = "an ideal simulation" if ideal else "made-up values, since the circuit is too large to simulate"
    basis, rest = f"Rehearsed on {how}. It stopped because {run.message}.", Cost()
    if run.stop_reason == "callback":  # the later half of the steps sets the pace
        half = steps // 2
        recent = stepping - history[half - 1].cost if half else stepping
        more = _steps_left(run, recent, steps - half)
        basis = "The fit stops by itself, and a short dry run cannot tell when. Give a budget or maxiter."
        if more < math.inf:
            basis, rest = (
                f"Extrapolated from {steps:,} steps to the fit's limit.",
                recent * (more / (steps - half)),
            )
            steps += int(more)
    if "seconds" in objective.meter.limits:
        basis += " The limit on wall time may end it sooner."
    rows = len(problem.features) * (2 * len(np.unique(problem.model.angles.link_slot)) + 1)
    return Estimate(
        first_step=first,
        step=(stepping + rest) * (1 / max(steps, 1)),
        gradient=objective.compiled.runner.tariff.price(rows, objective.info.capabilities.shots),
        fit=objective.meter.spent + rest if more < math.inf else None,
        steps=steps if more < math.inf else None,
        basis=" ".join([basis, *objective.info.capabilities.notes]),
    )


def _dry_run(recipe: Recipe, problem: CircuitProblem, x0: np.ndarray, simulate: bool = True) -> Run:
    budget = recipe.settings.budget
    if budget and budget.seconds:  # the fit is planned with this limit, but its wall time cannot be foreseen
        budget = replace(budget, seconds=sys.float_info.max)
    quiet = replace(recipe.settings, callback=None, checkpoint=None, executor=None, budget=budget)
    execution = replace(problem.execution, stand_in=partial(dry_runner, simulate=simulate))
    host = Host(name="the model", problem=replace(problem, execution=execution))
    return prepare(replace(recipe, settings=quiet), host, x0)


def _steps_left(run: Run, recent: Cost, count: int) -> float:
    """How many more steps fit the limits, if `count` of them cost `recent`."""
    meter = run.fit.objective.meter
    room = math.inf if run.maxiter is None else run.maxiter - len(run.fit.history)
    for unit, limit in meter.limits.items():
        if unit in UNITS and (pace := getattr(recent, unit)):
            room = min(room, math.floor((limit - getattr(meter.spent, unit)) * count / pace))
    return room
