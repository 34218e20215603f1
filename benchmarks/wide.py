"""Wide, shallow circuits under shots: `WSBD()` against tuned peers, and against itself at 20 qubits.

python -m benchmarks.wide peers [tasks]    tunes the peers, and stores their curves
python -m benchmarks.wide ours [tasks]     runs `WSBD()`, and writes the tables of results/wide.md
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from qiskit.circuit.library import n_local
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap
from scipy.optimize import minimize

from qiskit_wsbd import WSBD, Prices
from qiskit_wsbd.problems.base import Request
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem

from .cost import peers
from .cost.conditions import SHOTS, Setting
from .cost.curves import Curve, measure
from .cost.entrants import Axis, Entrant
from .cost.gaussian import EnergyModel, full_gradient
from .cost.scoring import Comparison, geometric_mean, ours
from .cost.store import Store
from .cost.tasks import Task, energy
from .cost.tuning import tune
from .pages import RESULTS, publish, table

Edges = list[tuple[int, int]]
LEAST_SHOTS = 64
STARTS = 5
# How far a good start lies from the best point, in radians for each parameter.
NEAR = 0.15
# The QPU seconds at which widths are compared.
MARKS = (18.75, 37.5, 150, 600)


def chain(qubits: int) -> Edges:
    """Even pairs, then odd ones."""
    return [(q, q + 1) for first in (0, 1) for q in range(first, qubits - 1, 2)]


def heavy_hex(distance: int) -> Edges:
    """IBM's lattice: 19, 57 and 115 qubits at the distances 3, 5 and 7."""
    return list(CouplingMap.from_heavy_hex(distance, bidirectional=False))


def ising(
    edges: Edges, layers: int, entangler: str, field: float, hopping: float = 0.0
) -> tuple[CircuitProblem, CircuitProblem]:
    """−ΣZZ − field·ΣX − hopping·Σ(XX + YY) on `edges`, and layers of RY with `entangler` along them."""
    qubits = max(map(max, edges)) + 1
    terms = [("ZZ", edge, -1) for edge in edges] + [("X", [qubit], -field) for qubit in range(qubits)]
    terms += [(pauli, edge, -hopping) for pauli in ("XX", "YY") for edge in edges if hopping]
    ansatz = n_local(qubits, "ry", entangler, edges, reps=layers)
    return energy(ansatz, SparsePauliOp.from_sparse_list(terms, qubits))


class WideModel(EnergyModel):
    """Exact values and gradients. A shift changes few terms, so a job's rows share one point's variances."""

    def __init__(self, problem: CircuitProblem) -> None:
        self.bases, self.rows = problem.readout.parts, np.full(problem.size, 2)
        self._problem, self._exact = problem, CircuitObjective.of(problem, prune=False)
        self._sampled = CircuitObjective.of(problem, rng=0, shots=SHOTS, prune=False).compiled.runner

    def energies(self, points: np.ndarray) -> np.ndarray:
        return self._exact.measure(Request.at(points)).losses

    def moments(self, points: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.energies(points), np.full(len(points), self._variances(points[0]) @ (1 / shots))

    def slopes(self, x: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        variance = self._variances(x) @ (1 / shots) / 2
        return self._exact.measure(full_gradient(x)).gradient, np.full(len(x), variance)

    def _variances(self, x: np.ndarray) -> np.ndarray:
        angles, once = (
            self._problem.model.angles(x, self._problem.samples),
            np.ones((1, len(self.bases)), int),
        )
        return SHOTS * self._sampled.by_basis(angles, SHOTS, once).variance.ravel()


class WideTask(Task):
    """Its quality is the energy a qubit above the lowest that the ansatz is known to reach."""

    @cached_property
    def model(self) -> EnergyModel:
        return WideModel(self.problem)

    @cached_property
    def best(self) -> tuple[float, np.ndarray]:
        """The lowest energy and its point, by L-BFGS-B from starts that have the lattice's symmetry."""
        exact, qubits = CircuitObjective.of(self.problem), self.problem.circuit.num_qubits

        def both(x: np.ndarray) -> tuple[float, np.ndarray]:
            found = exact.measure(full_gradient(x))
            return found.loss, found.gradient

        layers = np.random.default_rng(0).uniform(-np.pi, np.pi, (12, self.problem.size // qubits))
        found = min(
            (minimize(both, x, jac=True, method="L-BFGS-B") for x in layers.repeat(qubits, axis=1)),
            key=lambda r: r.fun,
        )
        return found.fun, found.x

    def start(self, index: int) -> np.ndarray:
        if self.group == "random":
            return super().start(index)
        return self._rng(index).normal(self.best[1], NEAR)

    def assess(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = (self.model.energies(np.atleast_2d(points)) - self.best[0]) / self.problem.circuit.num_qubits
        return errors, 0 * errors


@dataclass(frozen=True)
class WideSetting(Setting):
    """At least `LEAST_SHOTS` a circuit, for 75, 300 and 1,200 modelled QPU seconds."""

    condition: str = "free"
    scale: float = 0.25
    starts: int = STARTS

    @property
    def prices(self) -> Prices:
        return Prices(min_shots=LEAST_SHOTS)

    @cached_property
    def problem(self) -> CircuitProblem:
        return replace(self.task.problem, execution=replace(self.task.problem.execution, prices=self.prices))


def _family(
    name: str, title: str, lattices: Sequence[Edges], *circuit: object, **more: object
) -> list[WideTask]:
    sizes = [max(map(max, edges)) + 1 for edges in lattices]
    return [
        WideTask(
            f"{name}{n}", f"{title}, {n} qubits", partial(ising, edges, *circuit), modelled="all", **more
        )
        for n, edges in zip(sizes, lattices, strict=True)
    ]


_CHAINS, _HEXES = [chain(n) for n in (20, 50, 100)], [heavy_hex(d) for d in (3, 5, 7)]
FAMILIES = [
    _family("chain", "Chain, two CZ layers", _CHAINS, 2, "cz", 1.0),
    _family("hex", "Heavy hex, one CZ layer", _HEXES, 1, "cz", 1.5),
    _family("cx", "Chain, one CX layer", _CHAINS[::2], 1, "cx", 1.0),
    _family("xxz", "XXZ chain, two CZ layers", _CHAINS[::2], 2, "cz", 0.5, 0.5, held_out=True),
    _family("near", "Heavy hex, good start", _HEXES[::2], 1, "cz", 1.5, group="good"),
]
TASKS = {task.name: task for family in FAMILIES for task in family}


def field(task: Task) -> list[Entrant]:
    """The peers, with and without averaging. At one point a job, COBYLA and NFT would hardly begin."""
    good = task.group != "random"
    shots = {"shots": Axis(LEAST_SHOTS, 3, LEAST_SHOTS, 10_000)}
    adam = {"rate": Axis(0.05 if good else 0.6, 1.6)} | shots
    spsa = {"rate": Axis(0.02 if good else 0.06, 2), "reach": Axis(0.25, 1.6), "resamplings": Axis(32, 2, 1)}
    gcans = {
        "rate": Axis(0.3, 1.6),
        "caution": Axis(0.1, 4),
        "memory": Axis(20, 5, 2, 500),
        "least": shots["shots"],
    }
    drives = {
        "ADAM": (peers.adam, adam),
        "SPSA": (peers.one_job_spsa, spsa | shots),
        "gCANS": (peers.gcans, gcans),
    }
    return [
        Entrant("averaged " * averaged + name, drive, axes, averaged=averaged)
        for name, (drive, axes) in drives.items()
        for averaged in (False, True)
    ]


def against_peers(curves: dict[str, Curve]) -> str:
    """For each task, the best peer's cost ÷ ours to reach what the best peer reaches at each horizon."""
    rows = []
    for name, stored in Store().read("wide").items():
        found = Comparison(WideSetting(TASKS[name]), curves[name], stored)
        cells = [
            f"{target:.2g}: {found.best_peer(target)[0]['peer']}, {ratio:.1f}×"
            for target, ratio in zip(found.targets, found.ratios(), strict=True)
        ]
        rows.append([TASKS[name].label, *cells, f"{geometric_mean(found.ratios()):.1f}×"])
    return table(["Task", "Early", "Middle", "Late", "Mean lead"], rows)


def across_widths(curves: dict[str, Curve]) -> str:
    """The cost of reaching what the narrowest task of a family reaches at a few costs."""
    rows = []
    for family in FAMILIES:
        targets = [curves[family[0].name].at(cost) for cost in MARKS]
        for task in family:
            curve = curves[task.name]
            costs = [f"{curve.cost_to(t * (1 + 1e-9)) / c:.2f}" for t, c in zip(targets, MARKS, strict=True)]
            rows.append([task.label, *(f"{curve.at(cost):.2g}" for cost in MARKS), *costs])
    header = ["Task", *(f"Error at {c:g} s" for c in MARKS), *(f"Cost of the {c:g} s level" for c in MARKS)]
    return table(header, rows).replace("inf", "never")


def main() -> None:
    """The command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    parser.add_argument("part", choices=["peers", "ours"])
    parser.add_argument("tasks", nargs="*", help="whose peers to tune; by default all but the narrowest")
    args = parser.parse_args()
    if args.part == "peers":
        for name in args.tasks or [task.name for family in FAMILIES for task in family[1:]]:
            Store().write("wide", name, tune(WideSetting(TASKS[name]), field(TASKS[name])))
        return
    curves = {}
    for name, task in TASKS.items():
        # A narrow lattice has few domains, so its runs differ more.
        setting = WideSetting(task, starts=max(STARTS, round(800 / task.problem.circuit.num_qubits)))
        curves[name] = measure(ours(WSBD), setting, setting.horizons[-1])
    publish(RESULTS / "wide.md", "peers", against_peers(curves))
    publish(RESULTS / "wide.md", "widths", across_widths(curves))


if __name__ == "__main__":
    main()
