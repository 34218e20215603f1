"""An IBM Heron device's noise on a few qubits, with Aer's distribution of outcomes but not its time.

On Heron every variable angle is a noiseless RZ. So Aer simulates each stretch of fixed gates between those
angles once, as a noisy superoperator, and a row of angles is then a few matrix products.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.transpiler import Target

from qiskit_wsbd.circuits.lowering import LoweredCircuit
from qiskit_wsbd.circuits.readout import Classes, Observables, Readout
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.runners.base import Readings, Runner
from qiskit_wsbd.runners.connection import Execution


@cache
def heron(qubits: int) -> Target:
    """The first `qubits` qubits of FakeFez, a Heron r2, with their calibration. They form a line."""
    whole = _fez()
    target = Target(num_qubits=qubits, dt=whole.dt, qubit_properties=whole.qubit_properties[:qubits])
    for name in ("rz", "sx", "x", "cz", "measure"):
        if inside := {where: errors for where, errors in whole[name].items() if max(where) < qubits}:
            target.add_instruction(whole.operation_from_name(name), inside)
    return target


@cache
def noise_model(qubits: int) -> Any:
    """Aer's gate, relaxation and readout errors for `heron(qubits)`."""
    from qiskit_aer.noise import NoiseModel, device

    model = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    for name, where, error in device.basic_device_gate_errors(target=heron(qubits)):
        model.add_quantum_error(error, name, where)
    for where, error in device.basic_device_readout_errors(target=heron(qubits)):
        model.add_readout_error(error, where)
    return model


def on_heron(problems: tuple[CircuitProblem, CircuitProblem]) -> tuple[CircuitProblem, CircuitProblem]:
    """Put a task's training problem on the device. The judging one stays free of noise."""
    problem, judged = problems
    isa = _transpiled(problem.circuit)
    readout = problem.readout
    if isinstance(readout, Observables):
        readout = Observables([operator.apply_layout(isa.layout) for operator in readout.operators])
    else:
        place = isa.layout.final_index_layout()
        readout = Classes([place[qubit] for qubit in readout.qubits], readout.interpret, readout.size)
    model, execution = replace(problem.model, circuit=isa, readout=readout), Execution(stand_in=HeronRunner)
    return replace(problem, model=model, execution=execution), judged


class HeronRunner(Runner):
    """Stands in for `real` on a circuit that `on_heron` transpiled, with the device's noise unmitigated."""

    def __init__(self, real: Runner) -> None:
        circuit, readout = real.circuit, real.readout
        capabilities = replace(real.capabilities, route="Heron noise model", built_in=False)
        super().__init__(circuit, readout, capabilities, real.tariff, real.rng)
        qubits = circuit.circuit.num_qubits
        stretches, self._frequencies = _alternating(circuit)
        turns, self._values = _measurements(readout, qubits)
        channels = [_channel(qubits, stretch) for stretch in stretches]
        errors = noise_model(qubits)._local_readout_errors
        confusion = reduce(np.kron, [errors[qubit,].probabilities for qubit in reversed(range(qubits))])
        diagonal = np.arange(2**qubits) * (2**qubits + 1)
        measure = np.hstack([_channel(qubits, turn)[:, diagonal] @ confusion for turn in turns])
        channels[-1] = channels[-1] @ measure
        self._prepared, self._channels = channels[0][0], channels[1:]

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The probability of each recorded outcome, as (rows, bases, outcomes)."""
        density = self._prepared
        for frequencies, channel in zip(self._frequencies, self._channels, strict=True):
            phases = np.exp(-1j * (angles @ frequencies))
            turns = phases[:, :, None] * phases[:, None].conj()
            density = (density * turns.reshape(len(angles), -1)) @ channel
        return density.real.reshape(len(angles), self.readout.bases, -1)

    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        if shots is None:
            mean = np.einsum("rbo,bok->rk", self.probabilities(angles), self._values)
            return Readings(mean + self.readout.constants, np.zeros(mean.shape))
        mean, variance = self._sample(angles, shots, np.ones((1, 1), int))
        return Readings(mean.sum(axis=1) + self.readout.constants, variance.sum(axis=1))

    def by_basis(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        if [part.paulis for part in self.readout.parts] != self.readout.groups:
            raise NotImplementedError("The Heron model cannot split a term among several bases.")
        return self._sample(angles, shots, copies)

    def _sample(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        counts = self.rng.multinomial(shots * copies, self.probabilities(angles))
        total = np.maximum(shots * copies, 1)[:, :, None]
        mean, square = (np.einsum("rbo,bok->rbk", counts, self._values**n) / total for n in (1, 2))
        # One shot has no spread, so its square stands for its variance.
        return Readings(mean, np.maximum(square - (total > 1) * mean**2, 0) / np.maximum(total - 1, 1))


Stretch = tuple[tuple[str, tuple[float, ...], tuple[int, ...]], ...]


def _alternating(lowered: LoweredCircuit) -> tuple[list[Stretch], list[np.ndarray]]:
    """Stretches of fixed gates and, between them, how fast each slot turns the phase of each basis state."""
    circuit = lowered.circuit
    bits = np.arange(2**circuit.num_qubits)[:, None] >> np.arange(circuit.num_qubits) & 1
    stretches = defaultdict(list)
    layers = defaultdict(lambda: np.zeros((len(lowered.expressions), len(bits))))
    position = np.zeros(circuit.num_qubits, dtype=int)  # even in a stretch, odd in a layer of angles
    for gate in lowered.gates:
        where = list(gate.qubits)
        if gate.pauli:
            position[where] |= 1
            layers[position[where[0]] // 2][gate.slot] = bits[:, where[0]]
        else:
            position[where] = (position[where].max() + 1) & ~1
            source = circuit.data[gate.source]
            stretches[position[where[0]] // 2].append((source.name, tuple(source.params), gate.qubits))
    return [tuple(stretches[i]) for i in range(len(layers) + 1)], [layers[i] for i in range(len(layers))]


def _measurements(readout: Readout, qubits: int) -> tuple[list[Stretch], np.ndarray]:
    """Each basis's gates, and what a shot adds to the outputs, as (bases, outcomes, outputs)."""
    bits = np.arange(2**qubits)[:, None] >> np.arange(qubits) & 1
    if isinstance(readout, Classes):
        outcomes = bits[:, readout.qubits] @ 2 ** np.arange(len(readout.qubits))
        return [()], np.eye(readout.size)[readout.table[outcomes]][None]
    terms = [dict(operator.to_list()) for operator in readout.operators]
    turns, values = [], []
    for group in readout.groups:
        x, z = group.x.any(axis=0), group.z.any(axis=0)
        turned = np.flatnonzero(x).tolist()
        to_y = [("rz", (np.pi / 2,), (qubit,)) for qubit in turned if not z[qubit]]
        turns.append((*to_y, *(("sx", (), (qubit,)) for qubit in turned)))
        signs = (-1.0) ** (bits @ (group.x | group.z).T)
        values.append(
            signs @ np.real([[term.get(label, 0) for term in terms] for label in group.to_labels()])
        )
    return turns, np.array(values)


@cache
def _channel(qubits: int, stretch: Stretch) -> np.ndarray:
    """Aer's noisy superoperator, transposed to act on rows."""
    from qiskit_aer import AerSimulator

    circuit = QuantumCircuit(qubits)
    for name, angles, where in stretch:
        getattr(circuit, name)(*angles, *where)
    circuit.save_superop()
    simulator = AerSimulator(method="superop", noise_model=noise_model(qubits), enable_truncation=False)
    return np.ascontiguousarray(simulator.run(circuit, shots=1).result().data()["superop"].data.T)


def _transpiled(circuit: QuantumCircuit) -> QuantumCircuit:
    layout = list(range(circuit.num_qubits))
    target = heron(circuit.num_qubits)
    return transpile(circuit, target=target, initial_layout=layout, optimization_level=1, seed_transpiler=0)


@cache
def _fez() -> Target:
    from qiskit_ibm_runtime.fake_provider import FakeFez

    return FakeFez().target
