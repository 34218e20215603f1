"""Turn entries of the final state into outputs, and into the chances of what a shot can show.

Basis rotations and readout errors are part of the last blocks, so an entry is the mean of a *recorded* Pauli.
"""

from __future__ import annotations

import numpy as np
from qiskit.quantum_info import PauliList

from ...circuits.readout import Classes, Observables, walsh
from ..reading import distinct
from .plan import Plan, letters


class Sums:
    """Exact expectation values.

    Attributes:
        entries: Those of the final state that are needed.
        size: The number of values that `read` gives.
    """

    def __init__(self, readout: Observables, plan: Plan) -> None:
        operators, qubits = readout.operators, list(plan.paulis)
        self.entries = _entries(
            np.vstack([letters(op.paulis.x, op.paulis.z, qubits) for op in operators]), plan
        )
        self.size = readout.size
        self._coefficients = np.concatenate([op.coeffs.real for op in operators])
        self._counts = np.array([len(op) for op in operators])
        self._starts = np.cumsum(self._counts) - self._counts

    def read(self, values: np.ndarray) -> np.ndarray:
        """The outputs, given the values of the entries along the last axis."""
        return np.add.reduceat(values * self._coefficients, self._starts, axis=-1)

    def weigh(self, weights: np.ndarray) -> np.ndarray:
        """The transpose of `read`."""
        return np.repeat(weights, self._counts, axis=-1) * self._coefficients


class Basis:
    """One measurement. Like `Sums` it is linear in its entries, and its values are the chances of *levels*.

    Only some parities of an outcome matter, and their distribution is the Walsh transform of their
    products' means. Outcomes that give the same outputs make one level. `levels` has each outcome's.

    Attributes:
        values: (levels, outputs). None for classes, where the levels are the outputs.
    """

    def __init__(self, entries: np.ndarray, levels: np.ndarray, size: int, values: np.ndarray | None) -> None:
        self.entries, self.size, self.values, self._levels = entries, size, values, levels
        self._order = np.argsort(levels, kind="stable")
        self._possible, self._starts = np.unique(levels[self._order], return_index=True)

    def read(self, values: np.ndarray) -> np.ndarray:
        """The chance of each level, given the values of the entries along the last axis."""
        chances = np.zeros((*values.shape[:-1], self.size))
        chances[..., self._possible] = np.add.reduceat(
            _walsh(values)[..., self._order], self._starts, axis=-1
        )
        return chances

    def weigh(self, weights: np.ndarray) -> np.ndarray:
        """The transpose of `read`."""
        return _walsh(weights[..., self._levels])


def class_basis(readout: Classes, plan: Plan, width: int) -> Basis:
    """The measurement whose levels are the classes."""
    qubits = list(plan.paulis)
    entries, pivots = _products(letters(*readout.generators(width), qubits), plan)
    outcomes = [0]
    for pivot in pivots:
        bit = 1 << readout.qubits.index(qubits[pivot])
        outcomes += [outcome | bit for outcome in outcomes]
    classes = np.fromiter(map(readout.interpret, outcomes), np.int64)
    if (wrong := classes[(classes < 0) | (classes >= readout.size)]).size:
        raise ValueError(
            f"interpret returned {wrong[0]}. It must return a class from 0 to {readout.size - 1}."
        )
    return Basis(entries, classes, readout.size, None)


def pauli_basis(terms: PauliList, weights: np.ndarray, plan: Plan, merge: bool) -> Basis:
    """The measurement of terms that commute qubit by qubit, with the coefficients (terms, outputs).

    Without `merge` they are diagonal, and bit i of a level is the outcome of the i-th qubit that is read.
    """
    measured = letters(terms.x, terms.z, list(plan.paulis))
    entries, pivots = _products(measured if merge else 3 * np.eye(len(plan.paulis), dtype=np.uint8), plan)
    spectrum = np.zeros((weights.shape[1], len(entries)))
    spectrum[:, (measured[:, pivots] > 0) @ (1 << np.arange(len(pivots)))] = weights.T
    values = walsh(spectrum).T
    first = levels = np.arange(len(entries))
    if merge:
        first, levels = distinct([np.round(column / (np.abs(column).max() or 1), 13) for column in values.T])
    return Basis(entries, levels, len(first), values[first])


def _products(paulis: np.ndarray, plan: Plan) -> tuple[np.ndarray, list[int]]:
    """The entries of all products of `paulis`, from independent ones that Gauss–Jordan elimination finds.

    With them comes each one's pivot: a qubit, by its position, on which none of the others acts.
    """
    rows, count, pivots = paulis.copy(), 0, []
    while (left := np.argwhere(rows[count:])).size:
        row, pivot = rows[count + left[0, 0]].copy(), int(left[0, 1])
        rows[rows[:, pivot] > 0] ^= row
        rows[count + left[0, 0]], rows[count] = rows[count], row
        pivots.append(pivot)
        count += 1
    products = np.zeros((1, rows.shape[1]), np.uint8)
    for row in rows[:count]:
        products = np.vstack([products, products ^ row])
    return _entries(products, plan), pivots


def _entries(paulis: np.ndarray, plan: Plan) -> np.ndarray:
    """Where each of (Paulis, qubits read) is in the final state. The identity, whose mean is 1, gets −1."""
    entries = np.zeros(len(paulis), np.int64)
    for column, (qubit, held) in zip(paulis.T, plan.paulis.items(), strict=True):
        entries += np.searchsorted(held, column) * plan.strides.get(qubit, 0)
    return np.where(paulis.any(axis=1), entries, -1)


def _walsh(values: np.ndarray) -> np.ndarray:
    """The Walsh transform along the last axis, divided by its length."""
    size = values.shape[-1]
    return walsh(values.reshape(-1, size)).reshape(values.shape) / size if values.size else values
