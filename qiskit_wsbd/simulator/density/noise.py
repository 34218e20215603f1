"""A device's errors as Pauli transfer matrices, taken from Aer's noise model one gate at a time.

Paulis are numbered I, X, Y, Z, so XOR multiplies them. On two qubits, the first counts 1 and the second 4.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, Gate, Measure, QuantumCircuit
from qiskit.providers import QubitProperties
from qiskit.quantum_info import PTM, SuperOp, pauli_basis
from qiskit.transpiler import InstructionProperties, Target
from qiskit.transpiler.passes import Optimize1qGatesDecomposition
from qiskit.utils import apply_prefix

# The transfer matrix of a reset: it keeps the trace, and makes ⟨Z⟩ equal to it.
RESET = np.outer([1.0, 0, 0, 1], [1.0, 0, 0, 0])


class DeviceNoise:
    """The errors of Aer's `NoiseModel.from_backend(backend)`, each built when a circuit first needs it.

    `backend` is a `BackendV2` or its `Target`. Only its calibration is read.

    Raises:
        TypeError: If it is neither, or has a noise model that its calibration does not show.
    """

    def __init__(self, backend: Any) -> None:
        self.target: Target = getattr(backend, "target", backend)
        if not isinstance(self.target, Target):
            raise TypeError(f"backend is {backend!r}. Give a BackendV2, such as FakeFez(), or its Target.")
        if getattr(getattr(backend, "options", None), "noise_model", None) is not None:
            raise TypeError(
                f"The backend {backend.name} has a noise model of its own, but only a device's calibration "
                "is read. Give the device's backend, or run that model on qiskit_aer.primitives."
            )
        self._relaxation = [(p.t1, p.t2) if p else (None, None) for p in self.target.qubit_properties or ()]
        self._errors: dict[tuple[str, tuple[int, ...], float | None], np.ndarray | None] = {}
        self._measurements: dict[tuple[int, int], np.ndarray] = {}
        self._models: dict[frozenset[int], Any] = {}

    def after(self, instruction: CircuitInstruction, qubits: tuple[int, ...]) -> np.ndarray | None:
        """The error that follows an instruction on the physical `qubits`, or None if it has none."""
        name, duration, error = instruction.name, None, None
        if name == "delay":
            length, unit = instruction.params[0], instruction.operation.unit
            duration = length * self.target.dt if unit == "dt" else apply_prefix(length, unit)
        if (key := (name, qubits, duration)) not in self._errors:
            if name != "delay" and (calibration := self.target[name].get(qubits)):
                duration, error = calibration.duration, None if name == "reset" else calibration.error
            relaxation = tuple(self._relaxation[q] if self._relaxation else (None, None) for q in qubits)
            self._errors[key] = _error(duration, error, relaxation) if duration or error else None
        return self._errors[key]

    def measurement(self, qubit: int, pauli: int) -> np.ndarray:
        """The mean of the ±1 that is recorded for a Pauli, as weights on the qubit's ⟨I⟩, ⟨X⟩, ⟨Y⟩ and ⟨Z⟩.

        As in `BackendEstimatorV2`, the device's own gates turn X or Y to Z. Nothing is mitigated.
        """
        if not pauli:
            return RESET[0]
        if (qubit, pauli) not in self._measurements:
            weights = self._readout(qubit)
            for gate in reversed(self.rotation(qubit, pauli)):
                if (error := self.after(gate, (qubit,))) is not None:
                    weights = weights @ error
                weights = weights @ transfer_matrix(gate.matrix)
            self._measurements[qubit, pauli] = weights
        return self._measurements[qubit, pauli]

    def aer_model(self, qubits: Iterable[int]) -> Any:
        """Aer's `NoiseModel` of these physical qubits alone. A whole device's takes seconds to build."""
        from qiskit_aer import AerSimulator
        from qiskit_aer.noise import NoiseModel

        if (used := frozenset(qubits)) not in self._models:
            whole = self.target
            part = Target(num_qubits=whole.num_qubits, dt=whole.dt, qubit_properties=whole.qubit_properties)
            for name, calibrations in whole.items():
                if inside := {at: c for at, c in calibrations.items() if at and used.issuperset(at)}:
                    part.add_instruction(whole.operation_from_name(name), inside, name)
            self._models[used] = NoiseModel.from_backend(AerSimulator(target=part))
        return self._models[used]

    def _readout(self, qubit: int) -> np.ndarray:
        from qiskit_aer.noise.device import basic_device_readout_errors

        confusion, calibration = np.eye(2), self.target.get("measure", {}).get((qubit,))
        if calibration and calibration.error is not None:
            alone = Target(num_qubits=1)
            alone.add_instruction(Measure(), {(0,): calibration})
            confusion = basic_device_readout_errors(target=alone)[0][1].probabilities
        zero, one = confusion @ [1, -1]
        return np.array([zero + one, 0, 0, zero - one]) / 2

    def rotation(self, qubit: int, pauli: int) -> list[CircuitInstruction]:
        """The device's gates that turn a Pauli to Z."""
        if pauli == 3:
            return []
        circuit = QuantumCircuit(qubit + 1)
        if pauli == 2:
            circuit.sdg(qubit)
        circuit.h(qubit)
        native = Optimize1qGatesDecomposition(list(self.target.operation_names), self.target)(circuit)
        return list(native.data)


def transfer_matrix(unitary: np.ndarray) -> np.ndarray:
    """The Pauli transfer matrix of a gate. `quantum_info.PTM` takes longer than a small simulation."""
    return _transfer_matrix(np.asarray(unitary, complex).tobytes(), len(unitary))


@lru_cache(maxsize=1024)
def _transfer_matrix(data: bytes, size: int) -> np.ndarray:
    unitary, paulis = np.frombuffer(data, complex).reshape(size, size), _paulis(size)
    turned = unitary @ paulis @ unitary.conj().T
    return (paulis.reshape(len(paulis), -1).conj() @ turned.reshape(len(paulis), -1).T).real / size


@cache
def _paulis(size: int) -> np.ndarray:
    return pauli_basis(size.bit_length() - 1).to_matrix(array=True)


@lru_cache(maxsize=4096)
def _error(
    duration: float | None, error: float | None, relaxation: tuple[tuple[float | None, float | None], ...]
) -> np.ndarray | None:
    """Aer's depolarizing and relaxation errors for a gate, given the T1 and T2 of its qubits."""
    from qiskit_aer.noise.device import basic_device_gate_errors

    width = len(relaxation)
    alone = Target(num_qubits=width, qubit_properties=[QubitProperties(*times) for times in relaxation])
    calibration = InstructionProperties(duration, error)
    alone.add_instruction(Gate("gate", width, []), {tuple(range(width)): calibration})
    found = basic_device_gate_errors(target=alone)
    return PTM(_channel(found[0][2])).data.real if found else None


def _channel(error: Any) -> SuperOp:
    """`error.to_quantumchannel()`, but an instruction that many of its circuits share is converted once."""
    identity, total = SuperOp(np.eye(4**error.num_qubits)), 0
    converted: dict[Any, np.ndarray] = {}
    for chance, circuit in zip(error.probabilities, error.circuits, strict=True):
        matrix = identity.data
        for step in circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
            if (key := (step.name, np.array(step.params).tobytes(), *qubits)) not in converted:
                converted[key] = identity.compose(SuperOp(step.operation), qubits).data
            matrix = converted[key] @ matrix
        total += chance * matrix
    return SuperOp(total)
