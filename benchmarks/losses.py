"""Qiskit's autoencoder tutorial through `Problem`, and the time of a class-weighted loss."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from qiskit.circuit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.utils.loss_functions import CrossEntropyLoss
from sklearn.datasets import load_breast_cancer

from qiskit_wsbd import WSBD, Budget, Problem
from qiskit_wsbd.diagnostics import compare

from .mnist import as_angles
from .pages import RESULTS, publish, table
from .speed.timing import best, duration, figure, ratio

# The tutorial's digits, row by row.
ONE, ZERO = ".... ..#. .##. ..#. ..#. ..#. ..#. ....", ".... ..#. .#.# .#.# .#.# .#.# ..#. ...."
CLASS_WEIGHTS = np.array([3.0, 1.0])


def digits(count: int) -> np.ndarray:
    """Noisy ones and zeros of 8 × 4 pixels, as unit vectors."""
    lit = np.array(
        [[pixel == "#" for pixel in digit.replace(" ", "")] for digit in (ONE, ZERO)] * (count // 2)
    )
    images = 0.9 * lit + np.random.default_rng(0).uniform(0, 0.1, lit.shape)
    return images / np.linalg.norm(images, axis=1, keepdims=True)


def network(images: int, shots: int | None) -> tuple[SamplerQNN, np.ndarray | None]:
    """The network and its data: that many digits, or else a domain wall. A swap test reads the trash."""
    loading, ansatz = raw_feature_vector(32) if images else QuantumCircuit(5), real_amplitudes(5, reps=5)
    if not images:
        loading.x([2, 3, 4])
    circuit = QuantumCircuit(QuantumRegister(8), ClassicalRegister(1, "meas"))
    for part in (loading, ansatz):
        circuit.compose(part, range(5), inplace=True)
    circuit.h(7)
    circuit.cswap([7, 7], [3, 4], [5, 6])
    circuit.h(7)
    circuit.measure(7, 0)
    qnn = SamplerQNN(
        circuit=circuit,
        input_params=loading.parameters,
        weight_params=ansatz.parameters,
        interpret=int,
        output_shape=2,
        sampler=shots and StatevectorSampler(default_shots=shots, seed=np.random.default_rng(0)),
    )
    return qnn, digits(images) if images else None


def swap_test(outputs: np.ndarray, _: None) -> np.ndarray:
    """The chance that the trash differs from a fresh pair of qubits."""
    return outputs[:, 1]


def autoencoder(quick: bool) -> str:
    cases = {"Domain wall": 0} if quick else {"Domain wall": 0, "2 digits": 2, "20 digits": 20}
    rows = [[name, *_race(images, shots, quick)] for shots in (1024, None) for name, images in cases.items()]
    header = ["Data", "Shots", "Budget", "Loss, COBYLA → WSBD", "Cost to COBYLA's loss, COBYLA → WSBD"]
    return table([*header, "Time: tutorial", "COBYLA on `Problem`", "WSBD on `Problem`"], rows)


def _race(images: int, shots: int | None, quick: bool) -> list[str]:
    qnn, X = network(images, shots)
    evaluations = 40 if quick else 150
    problem, cobyla = Problem(qnn, X, loss=swap_test, seed=0), COBYLA(maxiter=evaluations)
    starts = np.random.default_rng(0).random((1 if quick else 10, qnn.num_weights))
    problem(starts[0])
    unit = "qpu_seconds" if shots else "circuits"
    limit = getattr(problem.cost, unit) * evaluations
    budget = Budget(**{unit: limit})
    found = compare(problem, [cobyla, WSBD()], budget=budget, seeds=len(starts), x0=starts)
    theirs, ours = (np.median(runs[:, -1]) for runs in found.losses.values())
    costs = [figure(cost) if cost < math.inf else "over budget" for cost in found.cost_to(theirs).values()]

    def stock(weights: np.ndarray) -> float:
        return qnn.forward(X, weights)[:, 1].mean()

    # The tutorial's time is that of one stock evaluation for each of COBYLA's, without COBYLA's own.
    repeat = 0 if quick else 1
    times = [evaluations * best(partial(stock, starts[0]), repeat / 4)]
    for optimizer in (cobyla, WSBD(budget=budget, seed=0)):
        times.append(best(partial(optimizer.minimize, problem, starts[0]), repeat))
    amount = f"{limit:,.0f} {'QPU s' if shots else 'circuits'}"
    return [shots or "exact", amount, f"{theirs:.2g} → {ours:.2g}", " → ".join(costs), *map(duration, times)]


class ClassWeighted(CrossEntropyLoss):
    def evaluate(self, predict: np.ndarray, target: np.ndarray) -> np.ndarray:
        return super().evaluate(predict, target * CLASS_WEIGHTS)


def weighted(quick: bool) -> str:
    sizes = [(2, 30, None)] if quick else [(4, 100, None), (4, 455, 1024), (8, 455, None), (8, 455, 1024)]
    rows = []
    for qubits, samples, shots in sizes:
        ways = fits(qubits, samples, shots)
        plain, *others = (best(fit, 0 if quick else 1.5) for fit in ways)
        steps = [getattr(found := fit(), "fit_result", found).nit for fit in ways]
        times = [duration(plain), *(ratio(seconds / plain) for seconds in others)]
        cells = [f"{time} ({count})" for time, count in zip(times, steps, strict=True)]
        rows.append([qubits, samples, shots or "exact", *cells])
    header = ["Qubits", "Samples", "Shots", "Plain `VQC`", "`VQC` with a weighted `Loss`"]
    return table([*header, "`Problem` with `sample_weight`", "`Problem` with a function"], rows)


def fits(qubits: int, samples: int, shots: int | None) -> list[Callable[[], Any]]:
    """A plain fit, and the same class-weighted one in three ways."""
    split = as_angles(*load_breast_cancer(return_X_y=True), qubits, span=1)
    X, y = split[0][:samples], split[2][:samples]
    encoding, ansatz = z_feature_map(qubits, reps=1), real_amplitudes(qubits, reps=3)
    start = np.random.default_rng(0).uniform(-np.pi, np.pi, ansatz.num_parameters)
    budget = Budget(qpu_seconds=600) if shots else Budget(circuits=500 * samples)
    optimizer = partial(WSBD, budget=budget, shots=shots, seed=0)
    vqc = partial(VQC, feature_map=encoding, ansatz=ansatz, initial_point=start)

    def fit_model(loss: Any) -> Any:
        return vqc(loss=loss, optimizer=optimizer()).fit(X, y)

    def fit_problem(**loss: Any) -> Any:
        return optimizer().minimize(Problem(vqc().neural_network, X, y, **loss), start)

    def function(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -CLASS_WEIGHTS[y] * np.log2(outputs[np.arange(len(y)), y])

    return [
        partial(fit_model, "cross_entropy"),
        partial(fit_model, ClassWeighted()),
        partial(fit_problem, loss="cross_entropy", sample_weight=CLASS_WEIGHTS[y]),
        partial(fit_problem, loss=function),
    ]


PARTS = {"autoencoder": autoencoder, "weighted": weighted}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="by default, both")
    parser.add_argument("--quick", action="store_true", help="a small run that publishes nothing")
    options = parser.parse_args(arguments)
    for name in [options.part] if options.part else PARTS:
        print(text := PARTS[name](options.quick), end="\n\n")
        if not options.quick:
            publish(RESULTS / "losses.md", name, text)


if __name__ == "__main__":
    main()
