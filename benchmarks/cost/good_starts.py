"""Tasks that start near a minimum, other than molecules. `make_optima.py` finds and stores the minima."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from qiskit.circuit.library import efficient_su2, qaoa_ansatz, real_amplitudes
from qiskit.quantum_info import SparsePauliOp

from qiskit_wsbd.problems.problem import CircuitProblem

from .heron import on_heron
from .store import Store
from .tasks import Task, cancer, energy, heisenberg, ising, mnist


@dataclass(frozen=True, eq=False)
class GoodStart(Task):
    """A task judged by its exact training loss above the minimum that it starts near.

    That is the loss which refining can lower: with noise on a device, and not on the test samples.

    Attributes:
        nudge: The standard deviation of a start about `center`, in radians.
        guess: A rule for `center`. Without one, it is the noiseless optimum.
    """

    group: str = "good"
    nudge: float = 0.0
    guess: Callable[[], np.ndarray] | None = None

    @cached_property
    def _stored(self) -> dict[str, list[float]]:
        return Store().read("optima")[self.name]

    @property
    def center(self) -> np.ndarray:
        """The point that starts are drawn about."""
        return np.array(self._stored["center"])

    @property
    def optimum(self) -> np.ndarray:
        """The minimum that quality is measured from."""
        return np.array(self._stored["optimum"])

    @property
    def judged(self) -> CircuitProblem:
        return self.problem

    @cached_property
    def _floor(self) -> float:
        return float(self._losses(self.optimum[None])[0][0])

    def start(self, index: int) -> np.ndarray:
        return self._rng(index).normal(self.center, self.nudge)

    def assess(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        quality, accuracy = super().assess(points)
        return np.maximum(quality, 0), accuracy


def _maxcut(nodes: int, layers: int, seed: int) -> tuple[CircuitProblem, CircuitProblem]:
    """A ring with a random perfect matching across it, so that every node has three edges."""
    rng = np.random.default_rng(seed)
    while True:
        chords = rng.permutation(nodes).reshape(-1, 2)
        if not np.isin(np.ptp(chords, axis=1), (1, nodes - 1)).any():
            break
    edges = [*((node, (node + 1) % nodes) for node in range(nodes)), *chords.tolist()]
    cost = SparsePauliOp.from_sparse_list([("ZZ", edge, 0.5) for edge in edges], nodes)
    return energy(qaoa_ansatz(cost, reps=layers), cost)


def _ramp(layers: int) -> np.ndarray:
    """A discretised anneal: the mixer's angles fall to zero while the cost's rise."""
    rising = np.arange(1, layers + 1) / layers
    return 0.7 * np.concatenate([-rising[::-1], rising])


def _qaoa(layers: int, held_out: bool = False) -> GoodStart:
    return GoodStart(
        f"ramp12x{layers}",
        f"QAOA 12×{layers}, linear ramp",
        partial(_maxcut, 12, layers, seed=layers),
        held_out,
        starts=10,
        modelled="gradients",
        guess=partial(_ramp, layers),
    )


GOOD_TASKS = {
    task.name: task
    for task in (
        GoodStart(
            "near_ising6", "Ising 6, near", lambda: energy(efficient_su2(6, reps=2), ising(6)), nudge=0.05
        ),
        GoodStart(
            "near_heisenberg6",
            "Heisenberg 6, near",
            lambda: energy(real_amplitudes(6, reps=3), heisenberg(6)),
            nudge=0.1,
        ),
        GoodStart("near_cancer", "Breast cancer VQC 4, near", lambda: cancer(4), nudge=0.2),
        _qaoa(2),
        _qaoa(4),
        GoodStart(
            "near_ising7",
            "Ising 7, near",
            lambda: energy(real_amplitudes(7, reps=2), ising(7)),
            held_out=True,
            nudge=0.05,
        ),
        GoodStart("near_mnist", "MNIST 4×3, near", lambda: mnist(4, 3), held_out=True, starts=10, nudge=0.15),
        _qaoa(3, held_out=True),
    )
}
REFINED_TASKS = {
    task.name: task
    for task in (
        GoodStart(
            "ideal_ising3",
            "Ising 3, ideal optimum",
            lambda: on_heron(energy(efficient_su2(3, reps=3, entanglement="circular"), ising(3))),
            starts=10,
        ),
        GoodStart(
            "ideal_heisenberg3",
            "Heisenberg 3, ideal optimum",
            lambda: on_heron(energy(real_amplitudes(3, reps=6, entanglement="full"), heisenberg(3))),
            held_out=True,
            starts=10,
        ),
    )
}
