"""How well `QuantumClassifier()` and `QuantumRegressor()` predict, beside a linear model.

    python -m benchmarks.estimators [--parts accuracy constants shots] [--quick]

The tables go to benchmarks/results/sklearn.md, which gives the method.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from mlxtend.data import autompg_data
from sklearn import datasets
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from qiskit_wsbd import WSBD, Budget
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.sklearn import QuantumClassifier, QuantumRegressor

from .mnist import load_mnist
from .pages import RESULTS, publish, table


class Data(NamedTuple):
    """A data set, and the principal components that each fold reduces it to, if any."""

    load: Callable[[], tuple[np.ndarray, np.ndarray]]
    components: int | None = None
    regression: bool = False


def _cars() -> tuple[np.ndarray, np.ndarray]:
    X, y = autompg_data()
    return X[:, :7], y  # the last column holds names


_CANCER = partial(datasets.load_breast_cancer, return_X_y=True)
TUNED = {
    "Iris": Data(partial(datasets.load_iris, return_X_y=True)),
    "Wine": Data(partial(datasets.load_wine, return_X_y=True)),
    "Breast cancer, 8 components": Data(_CANCER, 8),
    "Two moons": Data(partial(datasets.make_moons, 300, noise=0.15, random_state=0)),
    "Two circles": Data(partial(datasets.make_circles, 200, noise=0.1, factor=0.5, random_state=0)),
    "Diabetes (R²)": Data(partial(datasets.load_diabetes, return_X_y=True), regression=True),
    "Friedman 1 (R²)": Data(partial(datasets.make_friedman1, 300, 5, noise=0.5, random_state=0), None, True),
}
UNSEEN = {
    "Wine, 8 components": Data(TUNED["Wine"].load, 8),
    "Breast cancer, 30 features": Data(_CANCER),
    "MNIST 3 against 5, 8 components": Data(lambda: load_mnist((3, 5), 8)[::2]),
    "Digits 0 to 4, 8 components": Data(partial(datasets.load_digits, n_class=5, return_X_y=True), 8),
    "Digits, all ten, 8 components": Data(partial(datasets.load_digits, return_X_y=True), 8),
    "Gaussian quantiles, 3 classes": Data(
        partial(datasets.make_gaussian_quantiles, n_samples=400, n_features=3, random_state=0)
    ),
    "Clusters, 10 features": Data(partial(datasets.make_classification, 600, 10, random_state=0)),
    "Auto MPG (R²)": Data(_cars, regression=True),
}
CONSTANTS = {
    "estimators.LOGIT_SCALE": (6.0, 24.0),
    "estimators.TARGET_SCALE": (3.0, 12.0),
    "estimators.SMOOTHING": (0.0, 0.2),
    "circuits.QUBITS": (3, 6),
    "circuits.LEAST_LAYERS": (1, 3),
}


def folds(data: Data, seed: int) -> list[tuple[np.ndarray, ...]]:
    """Five splits, each as its training features and labels, then those for testing."""
    (X, y), found = data.load(), []
    for train, test in (KFold if data.regression else StratifiedKFold)(
        5, shuffle=True, random_state=seed
    ).split(X, y):
        reduced = (
            make_pipeline(StandardScaler(), PCA(data.components)).fit(X[train]).transform(X)
            if data.components
            else X
        )
        found.append((reduced[train], y[train], reduced[test], y[test]))
    return found


def cross_validate(data: Data, seeds: range, model: Any = None, **settings: Any) -> tuple[np.ndarray, float]:
    """Each seed's mean score in percent, and the CPU seconds of the slowest fit. By default, of our model."""
    scores, slowest, kind = [], 0.0, QuantumRegressor if data.regression else QuantumClassifier
    for seed in seeds:
        for fold, (X, y, *test) in enumerate(folds(data, seed)):
            began = time.process_time()
            fitted = clone(model or kind(random_state=5 * seed + fold, **settings)).fit(X, y)
            slowest = max(slowest, time.process_time() - began)
            scores.append(100 * fitted.score(*test))
    return np.reshape(scores, (-1, 5)).mean(axis=1), slowest


def accuracy(sets: dict[str, Data], seeds: range) -> str:
    """The defaults, beside logistic or linear regression on standardised features."""
    rows = []
    for name, data in sets.items():
        linear = make_pipeline(
            StandardScaler(), LinearRegression() if data.regression else LogisticRegression()
        )
        (ours, seconds), (theirs, _) = cross_validate(data, seeds), cross_validate(data, seeds, linear)
        tuned = "yes" if name in TUNED else "no"
        spread = f"{ours.mean():.1f} ({ours.min():.1f} to {ours.max():.1f})"
        rows.append([name, tuned, spread, f"{theirs.mean():.1f}", f"{seconds:.2f}"])
    return table(["Data", "Tuned on", "Score, % (range of seeds)", "Linear model, %", "Slowest fit, s"], rows)


def constants(sets: dict[str, Data], seeds: range) -> str:
    """The scores with one constant changed at a time."""

    def scores() -> list[str]:
        return [f"{cross_validate(data, seeds)[0].mean():.1f}" for data in sets.values()]

    rows = [["Defaults", *scores()]]
    for name, values in CONSTANTS.items():
        for value in values:
            with patch(f"qiskit_wsbd.sklearn.{name}", value):
                rows.append([f"`{name.split('.')[1]}` = {value:g}", *scores()])
    with patch("qiskit_wsbd.sklearn.estimators.random_start", lambda w, _, rng: rng.standard_normal(len(w))):
        rows.append(["All start weights of size 1", *scores()])
    return table(["", *sets], rows)


def shots(sets: dict[str, Data], seeds: range) -> str:
    """The scores after training on sampled shots, under budgets. Predictions are exact."""

    def scores(seconds: float) -> list[str]:
        optimizer = WSBD(shots=1024, budget=Budget(qpu_seconds=seconds))
        return [f"{cross_validate(data, seeds, optimizer=optimizer)[0].mean():.1f}" for data in sets.values()]

    rows = [[f"{seconds:,}", *scores(seconds)] for seconds in (1000, 100)]
    with patch("qiskit_wsbd.sklearn.estimators.UploadProblem", CircuitProblem):
        rows.append(["100, without tempered frequencies", *scores(100)])
    return table(["Modelled QPU seconds", *sets], rows)


PARTS = {
    "accuracy": partial(accuracy, sets=TUNED | UNSEEN, seeds=range(10, 13)),
    "constants": partial(constants, sets=TUNED, seeds=range(1)),
    "shots": partial(shots, sets=TUNED, seeds=range(1)),
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--quick", action="store_true", help="a small run that publishes nothing")
    options = parser.parse_args(arguments)
    QuantumClassifier().fit(*TUNED["Iris"].load())  # compiles the simulator
    small = {"sets": {"Iris": TUNED["Iris"]}, "seeds": range(1)} if options.quick else {}
    for part in options.parts[:1] if options.quick else options.parts:
        print(text := PARTS[part](**small), end="\n\n", flush=True)
        if not options.quick:
            publish(RESULTS / "sklearn.md", part, text)


if __name__ == "__main__":
    main()
