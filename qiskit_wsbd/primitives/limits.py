"""Where the built-in simulator ends: what is handed on, with which reason, and what is refused."""

from __future__ import annotations

from qiskit.circuit import QuantumCircuit

from ..circuits.lowering import LoweredCircuit
from ..circuits.pruning import effective_gates
from ..circuits.readout import Readout
from ..simulator import simulator_for, supports
from ..simulator.density import DeviceNoise

# Under noise Aer runs a whole statevector for each shot, which at this width takes hours for one row.
_NOISY_QUBITS = 24
# A density matrix of this many qubits takes 256 MB.
_MIXED_QUBITS = 12


def obstacle(circuit: LoweredCircuit, readout: Readout) -> str:
    """What the ideal simulator cannot apply, if anything: a gate with no matrix, or else the widest."""
    if supports(circuit, readout):
        return ""
    gates = effective_gates(circuit.gates, readout, circuit.circuit.num_qubits)
    worst = max(gates, key=lambda gate: (gate.opaque and not gate.preparation, len(gate.qubits)))
    return f"The built-in simulator cannot apply '{circuit.circuit.data[worst.source].name}'."


def is_exact(circuit: LoweredCircuit, readout: Readout, noise: DeviceNoise | None) -> bool:
    """Whether the Estimator has exact values of the circuit, from the simulator or from Aer."""
    if noise is None:
        return not obstacle(circuit, readout) or not needs_shots(circuit.circuit)
    try:
        simulator_for(circuit, readout, noise=noise)
    except ValueError:
        return False
    return True


def needs_shots(circuit: QuantumCircuit) -> bool:
    """Whether Aer can only sample an ideal circuit, given without its final measurements."""
    names = circuit.count_ops()
    mixed = "reset" in names and len(used_qubits(circuit)) > _MIXED_QUBITS
    return mixed or "measure" in names or circuit.has_control_flow_op()


def used_qubits(circuit: QuantumCircuit) -> list[int]:
    """The qubits that can leave |0⟩, or are measured."""
    used = {qubit for step in circuit.data if step.name not in ("barrier", "delay") for qubit in step.qubits}
    return [index for index, qubit in enumerate(circuit.qubits) if qubit in used]


def reason_for_aer(
    refusal: ValueError, circuit: LoweredCircuit, noise: DeviceNoise | None, sampler: bool
) -> str:
    """The simulator's `refusal` as a reason to run on Aer. It is raised if Aer is no way out."""
    width = len(used_qubits(circuit.circuit))
    if noise is None and not sampler:
        raise refusal
    if noise is not None and width > _NOISY_QUBITS:
        raise ValueError(
            f"{refusal} Its {width} qubits are also more than the {_NOISY_QUBITS} that are handed to Aer "
            "under noise. Use a shallower circuit with local observables, or no backend."
        ) from None
    return str(refusal) if noise else "The circuit is too wide for the built-in simulator."
