"""What is read from the final state: expectation values or class probabilities. Both are linear in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array

from .best import Best
from .grouping import qubit_wise_groups
from .splitting import split_among_bases

# `interpret` is a Python function, so calling it on every outcome is affordable only up to here.
_ANALYSED_BITS = 16
_SIGNS = (-1.0) ** np.bitwise_count(np.arange(16)[:, None] & np.arange(16))


class Observables:
    """The expectation value of each of several Hermitian operators, all as wide as the circuit.

    Attributes:
        operators: The operators, simplified, with real coefficients.
        size: The number of outputs.
    """

    probabilities = False

    def __init__(self, operators: Sequence[SparsePauliOp], whole: Observables | None = None) -> None:
        """If the operators are parts that add up to a single one, `whole` is that one's readout."""
        self.operators = tuple(_hermitian(operator) for operator in operators)
        self.size = len(self.operators)
        self._whole = whole
        self._best: Best | None = None

    def keep_best(self) -> Best:
        """A new record of the best outcome, which every job that draws shots updates from now on.

        Raises:
            ValueError: Unless there is one operator, and it is diagonal.
        """
        if self.size != 1 or self.paulis.x.any():
            raise ValueError(
                f"An outcome has no single value under {self.size} operators with X or Y on the qubits "
                f"{sorted(self.rotated_qubits)}. Give one operator of I and Z terms."
            )
        self._best = Best()
        return self._best

    @property
    def best(self) -> Best | None:
        """The record that runners update, if any. An outcome's value is the sum of its outputs."""
        return self._whole.best if self._whole else self._best

    @property
    def paulis(self) -> PauliList:
        """The distinct terms of all operators, without the identity."""
        return self._terms[0]

    @property
    def coefficients(self) -> csr_array:
        """The coefficient of each of `paulis` in each output, as (terms, outputs)."""
        return self._terms[1]

    @cached_property
    def _terms(self) -> tuple[PauliList, csr_array]:
        x = np.concatenate([op.paulis.x for op in self.operators])
        z = np.concatenate([op.paulis.z for op in self.operators])
        acting = np.flatnonzero((x | z).any(axis=1))
        numbers: dict[bytes, int] = {}
        keys = np.packbits(np.hstack([x, z])[acting], axis=1)
        terms = np.array([numbers.setdefault(key.tobytes(), len(numbers)) for key in keys], int)
        first = acting[np.unique(terms, return_index=True)[1]]
        outputs = np.repeat(np.arange(self.size), [len(op) for op in self.operators])[acting]
        values = np.concatenate([op.coeffs.real for op in self.operators])[acting]
        coefficients = csr_array((values, (terms, outputs)), shape=(len(first), self.size))
        return PauliList.from_symplectic(z[first], x[first]), coefficients

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each of `groups`, the positions of its terms in `paulis`."""
        return qubit_wise_groups(self.paulis)

    @cached_property
    def groups(self) -> list[PauliList]:
        """`paulis` in qubit-wise commuting groups. Each group is one measurement basis."""
        return [self.paulis[members] for members in self.members]

    @property
    def bases(self) -> int:
        """The circuits that one row of angles takes."""
        return max(1, len(self.members))

    @cached_property
    def parts(self) -> list[SparsePauliOp]:
        """A single operator, less its constant, as a sum of parts that take one basis each.

        They are for sharing shots among bases, and may be more or fewer than `groups`.
        """
        (operator,) = self.operators
        terms, split = operator[np.flatnonzero(_acts(operator.paulis))], split_among_bases(operator)
        plain_cost = sum(np.linalg.norm(terms.coeffs[members]) for members in self.members)
        if sum(np.linalg.norm(part.coeffs) for part in split) < (1 - 1e-9) * plain_cost:
            return split
        return [terms[members] for members in self.members]

    @cached_property
    def constants(self) -> np.ndarray:
        """The part of each output that needs no measurement."""
        return np.array([op.coeffs.real[~_acts(op.paulis)].sum() for op in self.operators])

    @cached_property
    def scale(self) -> float:
        """The largest coefficient of a term that can change."""
        return max(float(np.abs(op.coeffs[_acts(op.paulis)]).max(initial=0)) for op in self.operators)

    @property
    def rotated_qubits(self) -> set[int]:
        """The qubits read in X or Y, whose outcome is uncertain even if no gate touches them."""
        return set(np.flatnonzero(self.paulis.x.any(axis=0)).tolist())

    def variance_of(
        self, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray, shots: int
    ) -> np.ndarray:
        """The variance of Σ weights·outputs over (…, samples, outputs), taking outputs as independent."""
        return (weights * weights * variance).sum(axis=(-2, -1))

    def generators(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The X and Z bits, each (Paulis, `width`), of Paulis whose products span the outputs."""
        return self.paulis.x, self.paulis.z


class Classes:
    """The probability of each class, where a measured outcome decides the class.

    Attributes:
        qubits: The qubit behind each bit of an outcome, least significant first. None stands for a bit
            that is never written and so reads 0.
        interpret: Maps an outcome, as an integer, to its class in `range(size)`.
        size: The number of outputs.
    """

    probabilities, bases, scale, constants = True, 1, 1.0, 0.0
    rotated_qubits: frozenset[int] = frozenset()
    best: Best | None = None

    def __init__(self, qubits: Sequence[int | None], interpret: Callable[[int], int], size: int) -> None:
        self.qubits = tuple(qubits)
        self.interpret = interpret
        self.size = size

    @cached_property
    def table(self) -> np.ndarray:
        """The class of every outcome. It has 2**bits entries, so it is not for wide readouts."""
        count = 1 << len(self.qubits)
        return np.fromiter(map(self.interpret, range(count)), dtype=np.int64, count=count)

    def variance_of(
        self, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray, shots: int
    ) -> np.ndarray:
        """The variance of Σ weights·outputs over (…, samples, outputs), whose counts are multinomial."""
        weighted = weights * mean
        spread = (weights * weighted).sum(axis=-1) - (shots > 1) * weighted.sum(axis=-1) ** 2
        return np.maximum(spread.sum(axis=-1), 0) / max(shots - 1, 1)

    def generators(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """The X and Z bits, each (Paulis, `width`), of Paulis whose products span the outputs."""
        bits = len(self.qubits)
        parities = (
            _deciding_parities(self.table, bits) if bits <= _ANALYSED_BITS else np.eye(bits, dtype=bool)
        )
        z = np.zeros((len(parities), width), dtype=bool)
        for bit, qubit in enumerate(self.qubits):
            if qubit is not None:
                z[:, qubit] ^= parities[:, bit]
        return np.zeros_like(z), z


Readout = Observables | Classes


def walsh(rows: np.ndarray) -> np.ndarray:
    """The Walsh-Hadamard transform of each row: entry i is Σⱼ row[j]·(−1)^(the bits that i and j share)."""
    bits, found = rows.shape[1].bit_length() - 1, rows.astype(float)
    for done in range(0, bits, 4):  # the top four bits at a time, which then become the lowest
        size = 1 << min(4, bits - done)
        found = found.reshape(len(rows), size, -1).swapaxes(1, 2) @ _SIGNS[:size, :size]
    return found.reshape(rows.shape)


def _acts(paulis: PauliList) -> np.ndarray:
    return (paulis.x | paulis.z).any(axis=1)


def _hermitian(operator: SparsePauliOp) -> SparsePauliOp:
    if operator.coeffs.dtype == object and operator.parameters:
        raise ValueError(f"The observable has unbound parameters {operator.parameters}. Assign them first.")
    if not np.isfinite(operator.coeffs.astype(complex)).all():
        raise ValueError(f"The observable has non-finite coefficients: {operator.coeffs}. Remove them.")
    # No tolerance: the default would drop the terms of an operator given in small units.
    merged = SparsePauliOp(operator.paulis, operator.coeffs.astype(complex)).simplify(atol=0, rtol=0)
    worst = int(np.argmax(np.abs(merged.coeffs.imag)))
    if abs(merged.coeffs[worst].imag) > 1e-9 * np.abs(merged.coeffs).max():
        raise ValueError(
            f"The observable is not Hermitian: {merged.paulis[worst]} has the coefficient "
            f"{merged.coeffs[worst]}. Give real coefficients."
        )
    return SparsePauliOp(merged.paulis, merged.coeffs.real)


def _deciding_parities(table: np.ndarray, bits: int) -> np.ndarray:
    """A basis, as (parities, bits), of the bit parities that the class depends on.

    They are the Walsh coefficients of the table that are not zero. Each binary digit of the class is
    transformed alone, in whole numbers, so nothing cancels or rounds away.
    """
    present = np.zeros(len(table), dtype=bool)
    for digit in range(int(table.max()).bit_length()):
        present |= walsh((table[None] >> digit) & 1)[0] != 0
    masks, basis = np.flatnonzero(present), []
    while masks.any():
        basis.append(masks.max())
        masks = np.minimum(masks, masks ^ basis[-1])
    return (np.array(basis, dtype=np.int64)[:, None] >> np.arange(bits) & 1).astype(bool)
