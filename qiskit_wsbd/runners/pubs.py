"""Rows of angles as one PUB, and its result as outputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, ClassicalRegister, Parameter, QuantumCircuit
from qiskit.circuit.library import RZGate
from qiskit.primitives import BindingsArray, BitArray, ObservablesArray, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.quantum_info import PauliList, SparsePauliOp
from scipy.sparse import csr_array

from ..circuits.best import Best
from ..circuits.grouping import qubit_wise_groups
from ..circuits.readout import Classes, Observables, Readout
from ..primitives.limits import used_qubits
from .traits import precision_for

# Primitives drop terms below about 1e-8, so an operator smaller than this is sent in larger units.
_SMALL_OPERATOR = 1e-3
_LEAST_TERM = 2e-8


class Pubs(ABC):
    """Writes and reads the PUBs of one circuit.

    Attributes:
        circuit: What is sent.
    """

    def __init__(self, circuit: QuantumCircuit) -> None:
        self.circuit = circuit
        self._columns = np.array([parameter.index for parameter in circuit.parameters], dtype=int)
        if not circuit.num_parameters:  # Aer would run one row only, so a phase on |0⟩ gives it a parameter
            circuit.data.insert(0, CircuitInstruction(RZGate(Parameter("idle")), circuit.qubits[:1]))
        self._parameters = tuple(circuit.parameters)

    def _bindings(self, angles: np.ndarray) -> BindingsArray:
        values = angles[..., self._columns] if len(self._columns) else np.zeros((*angles.shape[:-1], 1))
        return BindingsArray({self._parameters: values}, shape=values.shape[:-1])

    def count_bases(self) -> int:
        """The circuits that IBM Runtime makes of one row."""
        return 1

    @abstractmethod
    def write(self, angles: np.ndarray, shots: int | None) -> Any:
        """The PUB for (rows, all slots) of angles."""

    def write_bases(self, rows: np.ndarray, shots: int) -> Any:
        """The PUB for rows that each end in the number of the one basis to measure."""
        raise NotImplementedError("A Sampler has one basis.")

    @abstractmethod
    def read(self, result: PubResult, shots: int) -> np.ndarray:
        """Its outputs and their variances, as (2, rows, outputs)."""


class EstimatorPubs(Pubs):
    """Expectation values from an Estimator.

    Only one that is `sampling` reports true standard errors. Unless they are `unbiased`, they still need
    Bessel's correction.
    """

    def __init__(
        self, circuit: QuantumCircuit, readout: Readout, sampling: bool, unbiased: bool = False
    ) -> None:
        assert isinstance(readout, Observables)
        super().__init__(_without_idle_clbits(circuit))
        sizes = np.array([np.abs(operator.coeffs).max() for operator in readout.operators])
        self._units = np.where(sizes < _SMALL_OPERATOR, sizes, 1.0)
        self._readout, self._sampling, self._unbiased = readout, sampling, unbiased
        self._observables = ObservablesArray(self._in_units(readout.operators))
        self._one_basis = False  # whether the latest PUB pairs each row with one basis

    def _in_units(self, operators: Sequence[SparsePauliOp]) -> list[SparsePauliOp]:
        """Estimators refuse an operator that is zero, so the identity is sent, and `read` scales it to 0."""
        identity = SparsePauliOp("I" * self.circuit.num_qubits)
        return [op / unit if unit else identity for op, unit in zip(operators, self._units, strict=True)]

    @cached_property
    def _by_basis(self) -> ObservablesArray:
        parts = [self._in_units([part])[0] for part in self._readout.parts]
        # Estimators refuse a part whose terms they all drop. Rounding it up errs no more than dropping does.
        return ObservablesArray([[part * max(1, _LEAST_TERM / np.abs(part.coeffs).max())] for part in parts])

    def count_bases(self) -> int:
        # Grouping is greedy, so its count depends on the order in which the terms are sent.
        terms = dict.fromkeys(term for observable in self._observables.tolist() for term in observable)
        return len(qubit_wise_groups(PauliList(list(terms))))

    def write(self, angles: np.ndarray, shots: int | None) -> EstimatorPub:
        values, self._one_basis = self._bindings(angles[:, None]), False
        return EstimatorPub(
            self.circuit, self._observables, values, precision_for(shots) if shots else 0.0, validate=False
        )

    def write_bases(self, rows: np.ndarray, shots: int) -> EstimatorPub:
        self._one_basis = True
        observables, values = self._by_basis[rows[:, -1].astype(int)], self._bindings(rows[:, None])
        return EstimatorPub(self.circuit, observables, values, precision_for(shots), validate=False)

    def read(self, result: PubResult, shots: int) -> np.ndarray:
        mean = np.asarray(result.data.evs, dtype=float).reshape(-1, len(self._units))
        variance = np.full(mean.shape, shots and 1 / shots)
        # Under twirling, Runtime's `stds` is the spread of as few as two randomizations.
        field = "ensemble_standard_error" if "ensemble_standard_error" in result.data else "stds"
        if self._sampling and field in result.data:
            reported = np.asarray(result.data[field], dtype=float).reshape(mean.shape) ** 2
            bessel = shots / (shots - 1) if shots > 1 and not self._unbiased else 1
            variance = np.where(np.isfinite(reported), reported * bessel, variance)
        mean, variance = mean * self._units, variance * self._units**2
        if self._sampling and shots == 1:  # one shot shows no spread, so its mean square stands in
            variance[:] = mean**2 if self._one_basis else self._squared_norms
        return np.array([mean, variance])

    @cached_property
    def _squared_norms(self) -> list[float]:
        operators = self._readout.operators
        return [np.sum(op.coeffs.real[(op.paulis.x | op.paulis.z).any(axis=1)] ** 2) for op in operators]


class SamplerPubs(Pubs):
    """Class probabilities, or the values of diagonal observables, from a Sampler."""

    def __init__(self, circuit: QuantumCircuit, readout: Readout) -> None:
        self._unmeasured, self._readout = circuit, readout
        self._measure()

    def _measure(self) -> None:
        circuit, readout = self._unmeasured, self._readout
        if isinstance(readout, Classes):
            read = {qubit for qubit in readout.qubits if qubit is not None}
            self._interpret = lru_cache(maxsize=1 << 16)(readout.interpret)
        else:
            read = set(np.flatnonzero(readout.paulis.z.any(axis=0)).tolist())
        self._whole_outcomes = readout.best is not None
        if self._whole_outcomes:  # a qubit that no gate touches is 0
            read.update(used_qubits(circuit))
        self._qubits = sorted(read) or [0]
        measured = _without_idle_clbits(circuit)
        self._register = "meas"
        while any(register.name == self._register for register in measured.cregs):
            self._register += "_"
        bits = ClassicalRegister(len(self._qubits), self._register)
        measured.add_register(bits)
        measured.measure(self._qubits, bits)
        super().__init__(measured)

    def write(self, angles: np.ndarray, shots: int | None) -> SamplerPub:
        if self._readout.best and not self._whole_outcomes:
            self._measure()
        return SamplerPub(self.circuit, self._bindings(angles), shots, validate=False)

    def read(self, result: PubResult, shots: int) -> np.ndarray:
        data = result.data[self._register]
        shares, outcomes = _sampled(data) if isinstance(data, BitArray) else _exact(data)
        bits = np.unpackbits(outcomes[:, ::-1], axis=1, count=len(self._qubits), bitorder="little")
        constants = self._readout.constants
        if isinstance(self._readout, Classes):
            classes = shares @ self._classes(bits, self._readout)
            mean = square = classes if isinstance(classes, np.ndarray) else classes.toarray()
        else:
            values = np.column_stack([self._values(bits, op) for op in self._readout.operators]) - constants
            mean, square = shares @ values, shares @ values**2
            if (best := self._readout.best) and isinstance(data, BitArray):
                self._offer(best, values.sum(axis=1) + np.sum(constants), bits, shares)
        # One shot shows no spread, so its square stands in as an upper bound.
        variance = np.maximum(square - mean**2, 0) / (shots - 1) if shots > 1 else square * shots
        return np.array([mean + constants, variance])

    def _offer(
        self, best: Best, values: np.ndarray, bits: np.ndarray, shares: csr_array | np.ndarray
    ) -> None:
        """Offer the outcome with the lowest value, and of those the one with the largest share of a row."""
        lowest = np.flatnonzero(values == values.min())
        frequencies = csr_array(shares)[:, lowest].max(axis=0).toarray().ravel()
        ones = np.flatnonzero(bits[lowest[frequencies.argmax()]])
        best.offer(values.min(), sum(1 << self._qubits[one] for one in ones), frequencies.max())

    def _classes(self, bits: np.ndarray, readout: Classes) -> csr_array:
        """The class of each outcome, one-hot."""
        spread = np.zeros((len(bits), len(readout.qubits)), dtype=np.uint8)
        for position, qubit in enumerate(readout.qubits):
            if qubit is not None:
                spread[:, position] = bits[:, self._qubits.index(qubit)]
        packed = np.packbits(spread, axis=1, bitorder="little")
        classes = [self._interpret(int.from_bytes(row.tobytes(), "little")) for row in packed]
        count = len(classes)
        return csr_array((np.ones(count), (np.arange(count), classes)), shape=(count, readout.size))

    def _values(self, bits: np.ndarray, operator: SparsePauliOp) -> np.ndarray:
        """The eigenvalue of each outcome. Going term by term keeps memory linear in the outcomes."""
        values = np.zeros(len(bits))
        for z, coefficient in zip(operator.paulis.z[:, self._qubits], operator.coeffs.real, strict=True):
            values += np.where(np.bitwise_xor.reduce(bits[:, z], axis=1), -coefficient, coefficient)
        return values


def _sampled(data: BitArray) -> tuple[csr_array | np.ndarray, np.ndarray]:
    """Each row's share of each distinct outcome, and those outcomes as big-endian bytes."""
    rows, shots, width = data.array.shape
    if width == 1:  # few enough outcomes to count without sorting
        cells = data.array[:, :, 0] + 256 * np.arange(rows)[:, None]
        tally = np.bincount(cells.ravel(), minlength=256 * rows).reshape(rows, 256)
        seen = np.flatnonzero(tally.any(axis=0))
        return tally[:, seen] / shots, seen.astype(np.uint8)[:, None]
    flat = np.ascontiguousarray(data.array).reshape(-1, width)
    keys = flat.view(f"u{width}" if width in (1, 2, 4, 8) else f"V{width}").ravel()
    distinct, which = np.unique(keys, return_inverse=True)
    counts = csr_array((np.ones(len(which)), which, np.arange(rows + 1) * shots), shape=(rows, len(distinct)))
    counts.sum_duplicates()
    return counts / shots, distinct.view(np.uint8).reshape(-1, width)


def _exact(data: Any) -> tuple[csr_array, np.ndarray]:
    """The same for an exact `QMLSampler`, which gives a dictionary of probabilities for each row."""
    rows = data.get_probabilities()
    distinct, which = np.unique([key for row in rows for key in row], return_inverse=True)
    starts = np.cumsum([0, *map(len, rows)])
    shares = csr_array(([p for row in rows for p in row.values()], which, starts))
    return shares, BitArray.from_samples(distinct.tolist(), data.num_bits).array


def _without_idle_clbits(circuit: QuantumCircuit) -> QuantumCircuit:
    """A copy without the registers that only the user's final measurements wrote to."""
    if any(instruction.clbits or instruction.is_control_flow() for instruction in circuit.data):
        return circuit.copy()
    bare = QuantumCircuit(circuit.qubits, *circuit.qregs, name=circuit.name, metadata=circuit.metadata)
    for instruction in circuit.data:
        bare.append(instruction, copy=False)
    bare._layout = circuit.layout
    return bare
