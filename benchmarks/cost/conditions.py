"""How values are obtained, what counts as cost, and how much of it each task is given."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qiskit_wsbd.cost import Budget, Cost, Prices
from qiskit_wsbd.problems.problem import CircuitProblem

from .chemistry import CURVE_TASKS, MOLECULE_TASKS
from .good_starts import GOOD_TASKS, REFINED_TASKS
from .tasks import DEVICE_TASKS, TASKS, Task

CONDITIONS = {
    "free": "Up to 1000 shots",
    "fixed": "1000 shots",
    "floor": "256 to 1000 shots",
    "exact": "Exact values",
    "device": "Heron noise, up to 1000 shots",
    "slow_shots": "4 ms a shot",
    "fast_shots": "3 s a job and 12 µs a shot",
    "circuit_fee": "40 ms a circuit",
    "least_100": "At least 100 shots a circuit",
    "hidden_fee": "4 ms a circuit, unknown to WSBD",
}
# Conditions that are "free" but for their prices.
PRICES = {
    "slow_shots": Prices(shot=0.004),
    "fast_shots": Prices(job=3.0, shot=12e-6),
    "circuit_fee": Prices(circuit=0.04),
    "least_100": Prices(min_shots=100),
    "hidden_fee": Prices(circuit=0.004),
}
GROUPS = {"random": "Random starts", "molecules": "Molecules", "good": "Other good starts"}
STAGES = ("early", "middle", "late")
SHOTS = 1000

# The fewest shots that a circuit may take, where a condition limits them.
LEAST_SHOTS = {"fixed": SHOTS, "floor": 256, "least_100": PRICES["least_100"].min_shots}

_PRICED = ("ising4", "mnist4x2", "cancer", "h4")
_TASKS_UNDER = {
    "free": TASKS | MOLECULE_TASKS | CURVE_TASKS | GOOD_TASKS,
    "fixed": TASKS,
    "floor": {name: TASKS[name] for name in ("mnist4x2", "mnist8x3", "cancer", "diabetes")},
    "exact": TASKS | MOLECULE_TASKS,
    "device": DEVICE_TASKS | REFINED_TASKS,
    **{condition: {name: (TASKS | MOLECULE_TASKS)[name] for name in _PRICED} for condition in PRICES},
}
EVERY_TASK = {name: task for tasks in _TASKS_UNDER.values() for name, task in tasks.items()}


@dataclass(frozen=True)
class Setting:
    """One task under one condition.

    Attributes:
        task: The task.
        condition: A key of `CONDITIONS`.
        scale: Multiplies every horizon.
        starts: The number of shared starts.
        fast: Whether our optimizer runs on the task's `fast_stand_in`. Stored results never do.
    """

    task: Task
    condition: str
    scale: float = 1.0
    starts: int = 20
    fast: bool = False

    @property
    def key(self) -> str:
        """Its key in stored results."""
        return f"{self.condition}/{self.task.name}"

    @property
    def shots(self) -> int | None:
        """The primitive's shots."""
        return None if self.condition == "exact" else SHOTS

    @property
    def unit(self) -> str:
        """The field of `Cost` that is compared."""
        return "qpu_seconds" if self.shots else "circuits"

    @property
    def prices(self) -> Prices:
        """What work costs. Peers are always tuned for these."""
        return PRICES.get(self.condition, Prices())

    def billed(self, spent: Cost) -> Cost:
        """The true cost of what our optimizer has spent by its own count."""
        if self.condition != "hidden_fee":
            return spent
        return self.prices.cost(jobs=spent.jobs, circuits=spent.circuits, shots=spent.shots)

    @cached_property
    def problem(self) -> CircuitProblem:
        """The task's problem, with the least shots and the prices that our optimizer is told of."""
        problem = self.task.problem
        stand_in = (self.fast and self.task.fast_stand_in) or problem.execution.stand_in
        least = LEAST_SHOTS.get(self.condition, 1)
        prices = None if self.condition == "hidden_fee" else PRICES.get(self.condition)
        execution = replace(problem.execution, least_shots=least, prices=prices, stand_in=stand_in)
        return replace(problem, execution=execution)

    @property
    def horizons(self) -> np.ndarray:
        """The early, middle and late costs. The best peer's quality at each becomes a target."""
        if self.shots:
            early = 300
        elif self.task.learning:
            early = 3000
        else:  # five gradients by forward differences
            early = 5 * (self.problem.size + 1) * self.problem.readout.bases
        return self.scale * early * np.array([1, 4, 16])

    def checkpoints(self, limit: float) -> np.ndarray:
        """The costs up to `limit` at which quality is recorded: two to a doubling, horizons included."""
        costs = self.horizons[0] * 2 ** (np.arange(-10, 40) / 2)
        return costs[costs <= limit * (1 + 1e-9)]

    def budget(self, limit: float) -> Budget:
        """A budget of `limit` in this condition's unit."""
        return Budget(**{self.unit: limit})


def settings(condition: str, names: list[str] | None = None) -> list[Setting]:
    """The tasks that run under `condition`: all, or those whose name or group is in `names`."""
    if unknown := set(names or ()) - {*EVERY_TASK, *GROUPS}:
        raise ValueError(f"{sorted(unknown)} are not tasks or groups. Choose from {[*GROUPS, *EVERY_TASK]}.")
    return [
        Setting(task, condition, starts=_starts(condition, task))
        for name, task in _TASKS_UNDER[condition].items()
        if names is None or name in names or task.group in names
    ]


def _starts(condition: str, task: Task) -> int:
    # With exact values, a molecule's runs differ only in the optimizer's own random choices.
    if (condition, task.group) == ("exact", "molecules"):
        return 3
    # Cheap shots buy so many rows that tuning the peers is slow.
    return 5 if condition == "fast_shots" and task.learning else task.starts
