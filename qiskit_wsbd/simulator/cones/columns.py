"""The sums of terms that shots give."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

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
