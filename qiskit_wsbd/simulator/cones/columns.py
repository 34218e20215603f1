"""What the ideal and the noisy simulator of light cones share: the sums that shots give, and checks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from ...circuits.lowering import LoweredCircuit
from ...circuits.readout import Observables


class Columns(NamedTuple):
    """Sums of terms, each within one measurement basis.

    Attributes:
        weights: (terms, columns).
        groups: The basis of each column.
        outputs: The output that each column adds to.
        size: The number of outputs.
    """

    weights: csr_array
    groups: np.ndarray
    outputs: np.ndarray
    size: int

    @classmethod
    def of_outputs(cls, readout: Observables) -> Columns:
        """A column for the terms that one output has in one of the readout's `groups`."""
        entries, groups = readout.coefficients.tocoo(), np.zeros(len(readout.paulis), int)
        for group, members in enumerate(readout.members):
            groups[members] = group
        pairs, columns = np.unique(groups[entries.row] * readout.size + entries.col, return_inverse=True)
        weights = csr_array((entries.data, (entries.row, columns)), (len(groups), len(pairs)))
        return cls(weights, pairs // readout.size, pairs % readout.size, readout.size)

    @classmethod
    def of_parts(cls, readout: Observables) -> Columns:
        """A column, a basis and an output for each of the readout's `parts`."""
        # With the operator first, the terms keep their numbers.
        weights = Observables([*readout.operators, *readout.parts]).coefficients[:, 1:]
        each = np.arange(weights.shape[1])
        return cls(weights, each, each, len(each))

    def in_basis(self, group: int) -> csr_array:
        """The weight of each term in each output, as (terms, outputs), as far as one basis measures it."""
        own = np.flatnonzero(self.groups == group)
        return self.weights[:, own] @ eye_array(self.size, format="csr")[self.outputs[own]]


def checked(angles: np.ndarray, circuit: LoweredCircuit) -> np.ndarray:
    """Compiled code checks no bounds, and would be compiled anew for each other kind of array."""
    angles, slots = np.require(angles, float, ["C", "W"]), len(circuit.expressions)
    if angles.ndim != 2 or angles.shape[1] != slots:
        raise ValueError(f"angles has the shape {angles.shape}. Give (rows, {slots}).")
    return angles


def check_copies(copies: np.ndarray, angles: np.ndarray, readout: Observables) -> None:
    """Raise ValueError unless there is a number for each row and part."""
    if copies.shape != (shape := (len(angles), len(readout.parts))):
        raise ValueError(f"copies has the shape {copies.shape}. Give {shape}: the rows by the parts.")


def shot_counts(shots: int, repeats: int, slots: np.ndarray) -> np.ndarray:
    """The shots of the unshifted point and of each shift, as (1 + 2·slots, 1)."""
    if repeats < 1:
        raise ValueError(f"repeats={repeats} is out of range. Give 1 or more.")
    counts = np.full((1 + 2 * len(slots), 1), float(shots))
    counts[0] *= repeats
    return counts
