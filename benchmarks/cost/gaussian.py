"""Fast models of an energy under shots: the exact value, and the variance that each basis would add to it.

They let peers be tuned where sampling every circuit would take hours, and let a peer give each parameter and
each basis its own number of shots within one job.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.problems.base import Request
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.problems.shifts import ParameterShift

from ..molecules import Molecule
from ..sector import Sector

# An excitation has the frequencies 1 and 2, so its exact derivative takes four points (Wierichs et al.,
# "General parameter-shift rules for quantum gradients").
_SHIFTS = np.pi / 4 * np.array([1, -1, 3, -3])
_WEIGHTS = np.array([1, -1, -1, 1]) / (8 * np.sin(_SHIFTS / 2) ** 2)

# `CircuitModel` keeps a gradient's variances until a parameter has moved this far, in radians.
_STALE = 0.1


def full_gradient(x: np.ndarray, batch: np.ndarray | None = None) -> Request:
    """The request for every derivative at `x`, by parameter shift."""
    return Request(x, np.arange(len(x)), ParameterShift(curvature=False), batch)


def grouped(readout: Observables) -> list[SparsePauliOp]:
    """The part of a Hamiltonian that each basis reads when an Estimator is given all of it.

    `readout.parts` is our own split, which has less variance once shots are shared among its bases.
    """
    terms = dict(readout.operators[0].to_list())
    return [SparsePauliOp(group, [terms[label] for label in group.to_labels()]) for group in readout.groups]


def norms(bases: Sequence[SparsePauliOp]) -> np.ndarray:
    """The Euclidean norm of each basis's coefficients."""
    return np.array([np.linalg.norm(basis.coeffs) for basis in bases])


class EnergyModel(ABC):
    """Exact energies and derivatives, with the variances of their estimates.

    Attributes:
        rows: For each parameter, the rows of angles that its shift rule takes.
        bases: The part of the Hamiltonian that each measurement basis reads.
    """

    rows: np.ndarray
    bases: Sequence[SparsePauliOp]

    @abstractmethod
    def energies(self, points: np.ndarray) -> np.ndarray:
        """The exact energy at each of (points, size)."""

    @abstractmethod
    def moments(self, points: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`energies`, and their variances when basis b is given `shots[b]`."""

    @abstractmethod
    def slopes(self, x: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and its variances when the average row gives basis b `shots[b]`.

        A parameter's rows share their shots in proportion to their weights in its shift rule.
        """

    def forget(self) -> None:  # noqa: B027
        """Drop what an earlier run left behind."""


class SectorModel(EnergyModel):
    """UCCSD, simulated among the states with the right number of electrons."""

    def __init__(self, molecule: Molecule, bases: Sequence[SparsePauliOp]) -> None:
        self.bases = bases
        self.sector = Sector(molecule.hamiltonian, molecule.generators, molecule.occupied, bases)
        self._offsets = np.kron(np.eye(molecule.size), _SHIFTS[:, None])
        self.rows = np.full(molecule.size, len(_SHIFTS))

    def energies(self, points: np.ndarray) -> np.ndarray:
        return self.sector.energies(points)

    def moments(self, points: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.sector.moments(points, shots)

    def slopes(self, x: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, variances = (part.reshape(len(x), -1) for part in self.moments(x + self._offsets, shots))
        return means @ _WEIGHTS, variances @ np.abs(_WEIGHTS) * np.abs(_WEIGHTS).mean()


class CircuitModel(EnergyModel):
    """An energy with angles linear in its parameters, from exact values of each basis and its square."""

    def __init__(self, problem: CircuitProblem, bases: Sequence[SparsePauliOp]) -> None:
        self.bases = bases
        readout = Observables([*problem.readout.operators, *bases, *(basis @ basis for basis in bases)])
        self._plain = CircuitObjective.of(problem)
        self._wide = CircuitObjective.of(
            replace(problem, model=replace(problem.model, readout=readout))
        ).compiled
        self._problem, angles = problem, problem.model.angles
        self._links = np.zeros((problem.size, len(problem.model.lowered.expressions)))
        self._links[angles.link_weight, angles.link_slot] = np.abs(angles.link_slope)
        self.rows = 2 * np.count_nonzero(self._links, axis=1)
        self.forget()

    def forget(self) -> None:
        self._anchor, self._by_basis = np.full(self._problem.size, np.inf), np.empty(0)

    def energies(self, points: np.ndarray) -> np.ndarray:
        return self._plain.measure(Request.at(points)).losses

    def moments(self, points: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._wide.outputs(points, self._problem.samples, None).mean[:, 0]
        return outputs[:, 0], _variances(outputs) @ (1 / shots)

    def slopes(self, x: np.ndarray, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if np.abs(x - self._anchor).max() > _STALE:
            angles = self._problem.model.angles(x, self._problem.samples)
            shifted = self._wide.runner.shifted(angles, np.arange(angles.shape[1]), None).mean[0, 1:]
            both = sum(np.split(_variances(shifted), 2))
            mean_weight = self._links.sum(axis=1) / self.rows
            self._anchor, self._by_basis = x, mean_weight[:, None] * (self._links / 2 @ both)
        return self._plain.measure(full_gradient(x)).gradient, self._by_basis @ (1 / shots)


def _variances(outputs: np.ndarray) -> np.ndarray:
    """One shot's variance in each basis, from rows of the energy, the bases' means and their mean squares."""
    bases = outputs.shape[1] // 2
    return np.maximum(outputs[:, 1 + bases :] - outputs[:, 1 : 1 + bases] ** 2, 0)
