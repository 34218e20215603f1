"""A user's own loss keeps the circuit route if each sample's value depends on that sample alone."""

import numpy as np
import pytest
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.utils.loss_functions import CrossEntropyLoss, L2Loss
from scipy.optimize import minimize

from qiskit_wsbd import WSBD, Budget
from tests.adapters.toys import ANSATZ, LOAD, MODELS, START, assert_same_loss, watch
from tests.spies import SpySampler, counts

X = np.random.default_rng(0).uniform(0, 3, (20, 2))
CLASSES, REALS = (X[:, 0] > 1.8).astype(int), np.cos(X[:, 0]) / 2


class Weighted(CrossEntropyLoss):
    def evaluate(self, predict, target):
        return super().evaluate(predict, target * np.array([1, 3.0]))


def loss_of(function):
    return type("Own", (L2Loss,), {"evaluate": staticmethod(function)})()


def vqc(sampler, **options):
    return VQC(feature_map=LOAD, ansatz=ANSATZ, sampler=sampler, **options)


LOSSES = {
    "weighted": (vqc, CLASSES, Weighted()),
    "quartic": (MODELS["VQR"][0], REALS, loss_of(lambda p, y: (p - y) ** 4)),
    "quantile": (MODELS["VQR"][0], REALS, loss_of(lambda p, y: np.maximum(0.8 * (y - p), 0.2 * (p - y)))),
    "by sample": (MODELS["VQR"][0], REALS, loss_of(lambda p, y: np.arange(20) * ((p - y) ** 2).ravel())),
    "hinge": (
        MODELS["binary classifier"][0],
        2 * CLASSES - 1,
        loss_of(lambda p, y: np.maximum(0.5 - p * y, 0)),
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_it_has_the_hosts_value_and_slope_and_reaches_its_minimum(name):
    build, y, loss = LOSSES[name]
    seen = watch(build(None, loss=loss), X, y, START)
    assert_same_loss(seen)
    result = build(None, loss=loss, optimizer=WSBD(seed=0), initial_point=START).fit(X, y).fit_result
    assert result.route == "built-in simulator"
    assert result.fun == pytest.approx(seen.fun(result.x))
    best = minimize(seen.fun, result.x, method="COBYLA", options={"maxiter": 25, "rhobeg": 0.1}).fun
    kinked = name in ("quantile", "hinge")  # L-BFGS stalls at a kink
    assert result.fun - best < (0.05 if kinked else 0.01) * (seen.fun(START) - best)


def test_under_shots_it_trains_within_its_budget():
    build, optimizer = vqc, WSBD(budget=Budget(circuits=1500), seed=0)
    exact = watch(build(None, loss=Weighted()), X, CLASSES, START).fun
    model = build(
        spy := SpySampler(default_shots=64), loss=Weighted(), optimizer=optimizer, initial_point=START
    )
    result = model.fit(X, CLASSES).fit_result
    assert counts(result.cost) == spy.counted()
    assert result.cost.circuits <= 1500
    assert exact(result.x) < 0.9 * exact(START)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda p, y: (p - p.mean() - y) ** 2, "that sample alone"),
        (lambda p, y: ((p - y) ** 2).sum(), "that sample alone"),
        (lambda p, y: np.sign(p) != np.sign(y), "has no slope"),
    ],
)
def test_any_other_is_a_black_box(function, reason):
    model = MODELS["VQR"][0](None, loss=loss_of(function), optimizer=WSBD(maxiter=0))
    result = model.fit(X, REALS).fit_result
    assert result.route == "black box"
    assert reason in result.notes[0]
