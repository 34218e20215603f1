"""The circuit and observables of an estimator. `benchmarks/estimators.py` tries other constants."""

from __future__ import annotations

from functools import cached_property
from itertools import combinations, islice

import numpy as np
from qiskit.circuit import Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import SparsePauliOp

from .. import checks
from ..problems.problem import CircuitProblem

QUBITS, LEAST_LAYERS = 4, 2
# The default encoding has no penalty on its weights, and was tried on no more features than this.
MOST_FEATURES = 32
_SLOPE = "upload"


class UploadProblem(CircuitProblem):
    """A problem with the default encoding, whose features are small so that the model stays smooth."""

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Under shots a weight's step is inverse to its frequency. That would undo it, so it is tempered."""
        return np.maximum(found := super().frequencies, np.sqrt(found))


def assembled(
    feature_map: QuantumCircuit | None, ansatz: QuantumCircuit | None, features: int, outputs: int
) -> tuple[QuantumCircuit, list[Parameter], list[Parameter]]:
    """The whole circuit, its inputs and its weights. The ansatz may use the feature map's inputs again."""
    for name, given in (("feature_map", feature_map), ("ansatz", ansatz)):
        checks.optional_instance(name, given, QuantumCircuit, "a QuantumCircuit, or None")
    if feature_map is None:
        # Each output needs its own weight for each feature, and few features need more harmonics.
        layers = max(LEAST_LAYERS + (features <= QUBITS), outputs)
        circuit, inputs = _uploads(features, *(QUBITS, layers) if ansatz is None else (ansatz.num_qubits, 1))
    else:
        circuit, inputs = feature_map.remove_final_measurements(inplace=False), list(feature_map.parameters)
        if len(inputs) != features:
            raise ValueError(
                f"X has {features} features, but feature_map has {len(inputs)} parameters. Give it one for "
                f"each feature, or reduce X first, as in make_pipeline(PCA({len(inputs)}), ...)."
            )
        ansatz = efficient_su2(circuit.num_qubits, parameter_prefix="weight") if ansatz is None else ansatz
    if ansatz is not None:
        if ansatz.num_qubits != circuit.num_qubits:
            raise ValueError(
                f"feature_map has {circuit.num_qubits} qubits, but ansatz has {ansatz.num_qubits}. "
                "Give two circuits of the same width."
            )
        circuit = circuit.compose(ansatz.remove_final_measurements(inplace=False))
    return circuit, inputs, [parameter for parameter in circuit.parameters if parameter not in inputs]


def random_start(weights: list[Parameter], features: int, rng: np.random.RandomState) -> np.ndarray:
    """Standard normal angles. Many features start with small weights, since what no sample corrects stays."""
    slopes = np.array([weight.name.startswith(f"{_SLOPE}[") for weight in weights])
    return rng.standard_normal(len(weights)) * np.where(slopes, min(1, QUBITS / features), 1)


def observables(qubits: int, outputs: int) -> list[SparsePauliOp]:
    """Means of Z on single qubits, dealt out in turn. More outputs than qubits take products of Z too."""
    supports = (some for weight in range(qubits) for some in combinations(range(qubits), weight + 1))
    terms = [("Z" * len(some), some, 1) for some in islice(supports, max(qubits, outputs))]
    if len(terms) < outputs:
        raise ValueError(
            f"y has {outputs} classes or targets, but {qubits} qubits give only {len(terms)} outputs. Give "
            f"an ansatz on {outputs.bit_length()} or more qubits."
        )
    hands = (terms[first::outputs] for first in range(outputs))
    return [SparsePauliOp.from_sparse_list(hand, qubits) / len(hand) for hand in hands]


def _uploads(features: int, qubits: int, layers: int) -> tuple[QuantumCircuit, list[Parameter]]:
    """Data re-uploading (Pérez-Salinas et al., arXiv:1907.02085), with a CZ chain between layers.

    In each layer a feature x enters as RY(w·x), one qubit further on than before, and each qubit gets a bias.
    """
    if features > MOST_FEATURES:
        raise ValueError(
            f"X has {features} features, but the default encoding takes at most {MOST_FEATURES}. Reduce them "
            "first, as in make_pipeline(StandardScaler(), PCA(8), ...), or give a feature_map."
        )
    circuit, inputs, gates = (
        QuantumCircuit(qubits),
        ParameterVector("feature", features),
        max(features, qubits),
    )
    biases, slopes = (
        iter(ParameterVector("bias", layers * qubits)),
        iter(ParameterVector(_SLOPE, layers * gates)),
    )
    for layer in range(layers):
        for qubit in (*range(0, qubits - 1, 2), *range(1, qubits - 1, 2)) if layer else ():
            circuit.cz(qubit, qubit + 1)
        angles = [next(biases) for _ in range(qubits)]
        for gate in range(gates):
            angles[(gate + layer) % qubits] += next(slopes) * inputs[gate % features]
        for qubit, angle in enumerate(angles):
            circuit.ry(angle, qubit)
    return circuit, list(inputs)
