"""Prediction under `accelerate`, and the torch layer, beside stock Qiskit and PennyLane."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp

from qiskit_wsbd import accelerate

from ..pages import table
from . import models
from .timing import best, duration, once, ratio, run_page

# Qubits, layers and samples.
_PREDICTIONS = [(4, 2, 900), (8, 3, 1), (8, 3, 900), (12, 4, 200)]
_BATCHES = [(4, 2, 32), (6, 3, 32), (8, 3, 32), (10, 4, 32), (12, 4, 32), (8, 3, 1), (8, 3, 256)]
# Stock Qiskit takes the same time for each sample, so it is timed on a few.
_STOCK_SAMPLES = 50


def prediction(quick: bool) -> str:
    """A fitted VQC's `predict`, and the same classes from a bare QNode."""
    import pennylane as qml

    rows, seconds = [], 0 if quick else 0.5
    for qubits, layers, samples in [(2, 1, 4)] if quick else _PREDICTIONS:
        vqc = models.classifier(qubits, layers, models.descent(1)).fit(*models.data(2, qubits))
        features = models.data(samples, qubits)[0]
        few = features[:_STOCK_SAMPLES]
        expected = vqc.predict_proba(few)
        stock = best(partial(vqc.predict, few), 0) * samples / len(few)
        np.testing.assert_allclose(accelerate(vqc).predict_proba(few), expected, atol=1e-9)
        peers = []
        for device in ("default.qubit", "lightning.qubit"):
            parity = qml.prod(*map(qml.Z, range(qubits)))
            node = _qnode(qubits, layers, [parity], device, diff_method=None)
            np.testing.assert_allclose(node(few, vqc.weights)[0], expected @ [1, -1], atol=1e-9)
            peers.append(best(partial(node, features, vqc.weights), seconds))
        ours = best(partial(vqc.predict, features), seconds)
        times = map(duration, (stock, *peers, ours))
        rows.append([f"{qubits}×{layers}", samples, *times, ratio(stock / ours), ratio(min(peers) / ours)])
    header = ["Qubits × layers", "Samples", "Stock", "default.qubit", "Lightning", "Accelerated"]
    return table([*header, "Lead over stock", "Lead over PennyLane"], rows)


def layer(quick: bool) -> str:
    """A forward and a backward pass, by weights and inputs, with ⟨Z⟩ of each qubit as outputs."""
    import pennylane as qml
    import torch
    from qiskit_machine_learning.connectors import TorchConnector

    from qiskit_wsbd.torch import QuantumLayer

    def passes(module: Any, features: Any) -> tuple[Any, ...]:
        return torch.autograd.grad(module(features).square().sum(), [features, *module.parameters()])

    rows, seconds = [], 0 if quick else 0.5
    for qubits, layers, samples in [(2, 1, 2)] if quick else _BATCHES:
        weights = torch.tensor(models.start(2 * qubits * layers), dtype=torch.float32)
        features = torch.tensor(models.data(samples, qubits)[0], dtype=torch.float32, requires_grad=True)
        each = [SparsePauliOp.from_sparse_list([("Z", [q], 1)], qubits) for q in range(qubits)]
        qnn = models.network(qubits, layers, observables=each, input_gradients=True)
        own, peers = QuantumLayer(qnn, weights), []
        for device, options in [
            ("default.qubit", {"diff_method": "backprop"}),
            ("lightning.qubit", {"diff_method": "adjoint", "device_vjp": True}),
        ]:
            node = _qnode(qubits, layers, list(map(qml.Z, range(qubits))), device, **options)
            peer = qml.qnn.TorchLayer(node, {"weights": len(weights)}, {"weights": weights.clone()})
            torch.testing.assert_close(passes(peer, features), passes(own, features), atol=1e-3, rtol=1e-3)
            peers.append(best(partial(passes, peer, features), seconds))
        stock = "–"
        if qubits <= 4:
            stock = duration(
                samples * once(partial(passes, TorchConnector(qnn, weights.numpy()), features[:1]))
            )
        ours = best(partial(passes, own, features), seconds)
        rows.append(
            [f"{qubits}×{layers}", samples, stock, *map(duration, (*peers, ours)), ratio(min(peers) / ours)]
        )
    header = ["Qubits × layers", "Samples", "TorchConnector", "default.qubit", "Lightning", "QuantumLayer"]
    return table([*header, "Lead over PennyLane"], rows)


def _qnode(qubits: int, layers: int, observables: list[Any], device: str, **options: Any) -> Any:
    """The circuit of `models`, broadcast over the samples."""
    import pennylane as qml

    def circuit(inputs: Any, weights: Any) -> Any:
        angles = iter(weights)
        for qubit in range(qubits):
            qml.RX(inputs[..., qubit], qubit)
        for _ in range(layers):
            for qubit in range(qubits):
                qml.RY(next(angles), qubit)
                qml.RZ(next(angles), qubit)
            for qubit in range(qubits - 1):
                qml.CNOT([qubit, qubit + 1])
        return [qml.expval(observable) for observable in observables]

    return qml.QNode(circuit, qml.device(device, wires=qubits), **options)


if __name__ == "__main__":
    run_page("networks", __doc__, prediction, layer)
