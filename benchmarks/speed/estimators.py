"""The time until `QuantumClassifier` and sQUlearn's classifiers reach the same held-out accuracy.

    python -m benchmarks.speed.estimators [--quick]

The table goes to benchmarks/results/sklearn.md, which gives the method.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from squlearn import Executor
from squlearn.encoding_circuit import ChebyshevRx, MultiControlEncodingCircuit, YZ_CX_EncodingCircuit
from squlearn.kernel import QSVC, ProjectedQuantumKernel
from squlearn.observables import SummedPaulis
from squlearn.optimizers import SLSQP, Adam
from squlearn.qnn import CrossEntropyLoss, QNNClassifier

from qiskit_wsbd import WSBD
from qiskit_wsbd.sklearn import QuantumClassifier

from ..estimators import TUNED, UNSEEN, folds
from ..pages import table
from .timing import cpu, duration, ratio, run_page

TASKS = ("Iris", "Wine", "Breast cancer, 8 components", "Two moons", "MNIST 3 against 5, 8 components")
CIRCUITS = {
    "ChebyshevRx": ChebyshevRx,
    "YZ_CX": YZ_CX_EncodingCircuit,
    "MultiControl": MultiControlEncodingCircuit,
}
BATCHED = ({"batch_size": 32}, {"batch_size": 64, "freeze_fraction": 0})
# A set-up is given up after this long. Adam is scored after each chunk of samples.
MOST_SECONDS, CHUNK = 3.0, 64
# Models, each trained for longer than the last, with their CPU seconds.
Attempts = Iterator[tuple[Any, float]]


def refits(build: Callable[[int], Any], first: int, X: np.ndarray, y: np.ndarray) -> Attempts:
    """Fresh fits, with half as many steps again each time."""
    for rung in range(12):
        model = build(math.ceil(first * 1.5**rung))
        yield model, cpu(model.fit, X, y)


def ours(settings: dict[str, Any], X: np.ndarray, y: np.ndarray) -> Attempts:
    """The default circuit, with its fit cut short."""
    return refits(lambda n: QuantumClassifier(optimizer=WSBD(maxiter=n, **settings), random_state=0), 4, X, y)


def theirs(
    circuit: str, qubits: int, layers: int, rate: float | None, X: np.ndarray, y: np.ndarray
) -> Attempts:
    """sQUlearn's network on Qulacs, with a trainable sum of Z, under Adam at `rate` or else under SLSQP."""

    def build(optimizer: Any, **batches: Any) -> QNNClassifier:
        classes = len(set(y))
        readout = SummedPaulis(qubits) if classes == 2 else [SummedPaulis(qubits) for _ in range(classes)]
        parts = CIRCUITS[circuit](qubits, layers), readout, Executor("qulacs"), CrossEntropyLoss(), optimizer
        return QNNClassifier(*parts, callback=None, **batches)

    if rate is None:
        yield from refits(lambda steps: build(SLSQP({"maxiter": steps})), 2, X, y)
        return
    model, seconds = build(Adam({"lr": rate}), batch_size=16, epochs=1, shuffle=False), 0.0
    order = np.random.default_rng(0).permutation(len(X))
    for first in count(0, CHUNK):
        chunk = order.take(range(first, first + CHUNK), mode="wrap")
        seconds += cpu(model.partial_fit, X[chunk], y[chunk])
        yield model, seconds


def kernel(qubits: int, layers: int, X: np.ndarray, y: np.ndarray) -> Attempts:
    """An SVM on what a fixed circuit measures. It trains no circuit."""
    model = QSVC(ProjectedQuantumKernel(YZ_CX_EncodingCircuit(qubits, layers), Executor("qulacs")), C=10)
    yield model, cpu(model.fit, X, y)


def time_to(
    target: float, attempts: Callable[..., Attempts], split: tuple[np.ndarray, ...], most: float
) -> float:
    """The seconds of the first attempt that scores `target`, or infinity if that takes more than `most`."""
    for model, seconds in attempts(*split[:2]):
        if seconds > most:
            break
        if model.score(*split[2:]) >= target:
            return seconds
    return math.inf


def fastest(
    target: float, setups: list[partial], split: tuple[np.ndarray, ...], most: float = MOST_SECONDS
) -> tuple[float, partial]:
    """The least time among `setups`, and whose it is."""
    best = math.inf, setups[0]
    for setup in setups:
        if (seconds := time_to(target, setup, split, min(best[0], most))) < best[0]:
            best = seconds, setup
    return best


def row(task: str, runs: int, searched: int | None) -> list[str]:
    """Median times over folds. In each fold, each side has the fastest of its set-ups."""
    times, winners = [], []
    for raw in folds((TUNED | UNSEEN)[task], 0)[:runs]:
        (X, y, test_x, test_y), features = raw, raw[0].shape[1]
        linear = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
        target = 0.95 if task == "Two moons" else linear.score(test_x, test_y) - 0.03
        scale = MinMaxScaler((-0.9, 0.9), clip=True).fit(X).transform
        scaled = scale(X), y, scale(test_x), test_y
        deep, wide = (
            (min(features, 4), math.ceil(features / 4) + 1),
            (min(max(features, 3), 7), 1 + (features != 4)),
        )
        networks = [
            partial(theirs, c, *shape, rate) for rate, shape, c in product((0.3, 0.1), (deep, wide), CIRCUITS)
        ]
        networks.append(partial(theirs, "ChebyshevRx", *deep, None))
        network, winner = fastest(target, [*winners[-1:], *networks][:searched], scaled)
        winners.append(winner)
        svm, _ = fastest(target, [partial(kernel, *shape) for shape in (deep, wide)], scaled)
        default = time_to(target, partial(ours, {}), raw, 1.0)
        batched, _ = fastest(
            target, [partial(ours, settings) for settings in BATCHED], raw, min(default, 1.0)
        )
        times.append([min(default, batched), default, network, svm])
        print(task, np.round(times[-1], 3), winner.args, flush=True)
    best, default, network, _ = medians = np.median(times, axis=0)
    shown = [duration(value) if value < math.inf else "not reached" for value in medians]
    ratios = [
        "over " * math.isinf(network) + ratio(min(network, MOST_SECONDS) / one) for one in (best, default)
    ]
    return [task, *shown[:3], *ratios, shown[3]]


def speed(quick: bool) -> str:
    """The time to the same accuracy, beside sQUlearn's."""
    X, y = TUNED["Two moons"].load()
    for attempts in (partial(ours, {}), partial(theirs, "YZ_CX", 2, 1, 0.1)):  # compile and import
        next(attempts(X, y))
    rows = [row("Two moons", 1, 1)] if quick else [row(task, 3, None) for task in TASKS]
    header = [
        "Data",
        "Our fastest",
        "Our default",
        "Fastest `QNNClassifier`",
        "Ratio",
        "For the default",
        "`QSVC`",
    ]
    return table(header, rows)


if __name__ == "__main__":
    run_page("sklearn", __doc__, speed)
