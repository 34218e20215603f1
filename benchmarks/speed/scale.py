"""Time amplitude encodings and long Hamiltonians. Updates benchmarks/results/scale.md."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qiskit.circuit.library import real_amplitudes
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import PauliList, SparsePauliOp
from qiskit_algorithms.optimizers import COBYLA
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_wsbd import WSBD, Energy

from ..pages import table
from . import models
from .timing import best, duration, in_new_process, once, peak_memory, ratio, run_page

_LAYERS, _SAMPLES, _STEPS = 2, 64, 100


def amplitudes(quick: bool) -> str:
    """Time for each sample: a step of our whole fit, a bare gradient in PennyLane, a loss in stock Qiskit."""
    rows = []
    for qubits in [2] if quick else [4, 8, 10]:
        samples, steps, seconds = (4, 2, 0) if quick else (_SAMPLES, _STEPS, 0.5)
        features, labels = np.random.default_rng(0).random((samples, 1 << qubits)), np.arange(samples) % 2
        weights = models.start(2 * qubits * _LAYERS)

        stepped = _classifier(qubits, models.descent(1, rate=1)).fit(features, labels)
        peers = []
        for device in ("default.qubit", "lightning.qubit"):
            gradient = partial(_pennylane(device, qubits, features, labels), weights)
            np.testing.assert_allclose(weights - stepped.weights, gradient(), atol=1e-9)
            peers.append(best(gradient, seconds) / samples)
        ours = best(partial(_classifier(qubits, models.descent(steps)).fit, features, labels), seconds)
        ours /= samples * steps
        stock = (
            best(partial(_classifier(qubits, COBYLA()).neural_network.forward, features[:4], weights), 0) / 4
        )
        times = map(duration, (ours, *peers))
        rows.append([qubits, *times, ratio(min(peers) / ours), duration(stock), ratio(stock / ours)])
    header = ["Qubits", "Ours", "default.qubit", "Lightning", "Lead", "Stock Qiskit, loss alone", "Lead"]
    return table(header, rows)


def _classifier(qubits: int, optimizer: Any) -> VQC:
    return VQC(
        feature_map=raw_feature_vector(1 << qubits),
        ansatz=models.ansatz(qubits, _LAYERS),
        optimizer=optimizer,
        initial_point=models.start(2 * qubits * _LAYERS),
        interpret=models.parity,
        output_shape=2,
    )


def _pennylane(device: str, qubits: int, features: np.ndarray, labels: np.ndarray) -> Callable[..., Any]:
    """The gradient of the same cross-entropy over the batch, by backpropagation or the adjoint method."""
    import pennylane as qml

    @qml.qnode(qml.device(device, wires=qubits), diff_method="backprop" if "default" in device else "adjoint")
    def parity(weights: Any) -> Any:
        qml.AmplitudeEmbedding(features, wires=range(qubits - 1, -1, -1), normalize=True)
        for layer in weights.reshape(_LAYERS, qubits, 2):
            for qubit in range(qubits):
                qml.RY(layer[qubit, 0], qubit)
                qml.RZ(layer[qubit, 1], qubit)
            for qubit in range(qubits - 1):
                qml.CNOT([qubit, qubit + 1])
        return qml.expval(qml.prod(*map(qml.Z, range(qubits))))

    def loss(weights: Any) -> Any:
        return -qml.numpy.mean(qml.numpy.log2((1 + (1 - 2 * labels) * parity(weights)) / 2))

    return lambda weights: qml.grad(loss)(qml.numpy.array(weights, requires_grad=True))


def terms(quick: bool) -> str:
    """Time and peak memory for random Hamiltonians, each in a process of its own."""
    sizes = [(4, 100, 100)] if quick else [(12, n, shots) for n in (10_000, 100_000) for shots in (None, 100)]
    rows = [_fit(*size) if quick else in_new_process(_fit, *size) for size in sizes]
    header = ["Terms drawn", "Shots", "Bases", "First energy", "Next energy", "StatevectorEstimator"]
    return table([*header, "Fit of 3 steps", "Peak memory"], rows)


def _fit(qubits: int, count: int, shots: int | None) -> list[Any]:
    rng, ansatz = np.random.default_rng(0), real_amplitudes(qubits, reps=1)
    paulis = PauliList.from_symplectic(*rng.random((2, count, qubits)) < 0.3)
    hamiltonian, x = SparsePauliOp(paulis, rng.normal(size=count)), models.start(2 * qubits)
    WSBD(maxiter=1).minimize(Energy(ansatz, "Z" * qubits, shots=shots), x)  # loads the compiled code
    energy = Energy(ansatz, hamiltonian, shots=shots, seed=0)
    times = [duration(once(partial(energy, x))) for _ in range(2)]
    fit = once(partial(WSBD(maxiter=3, seed=0).minimize, energy, x))
    peak, stock = peak_memory() / 1e9, "–"
    if not shots:
        found: list[Any] = []
        stock = duration(
            once(lambda: found.extend(StatevectorEstimator().run([(ansatz, hamiltonian, x)]).result()))
        )
        np.testing.assert_allclose(energy(x), found[0].data.evs, atol=1e-7)
    bases = energy.problem.readout.bases
    return [f"{count:,}", shots or "exact", f"{bases:,}", *times, stock, duration(fit), f"{peak:.2f} GB"]


if __name__ == "__main__":
    run_page("scale", __doc__, amplitudes, terms)
