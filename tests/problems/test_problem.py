"""`Problem`, as a plain callable and as a problem for our optimizers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.utils.loss_functions import L1Loss, L2Loss
from scipy.optimize import approx_fprime, minimize
from scipy.sparse import csr_array

from qiskit_wsbd import WSBD, Budget, Layerwise, Problem, accelerate
from qiskit_wsbd.diagnostics import check_model, loss_landscape
from qiskit_wsbd.primitives import Sampler
from qiskit_wsbd.problems.objective import CircuitObjective
from tests.adapters.toys import ANSATZ, LOAD, START, network, parity, rotations
from tests.problems.asking import loss_and_gradient
from tests.spies import SpyEstimator, SpySampler, counts

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.uniform(0, 3, (8, 2)), np.array([0, 1, 2, 1, 5, 1, 0.5, 1])
CLASSES, REALS = (X[:, 0] > 1.8).astype(int), np.cos(X[:, 0]) / 2
PAIRS, NAMES = np.cos(X) / 2, np.array(["no", "yes"])[CLASSES]
TWO = [SparsePauliOp("IZ"), SparsePauliOp("XI")]


def estimating(observables=None, **options):
    return network(EstimatorQNN, LOAD, observables=observables, **options)


def sampling(**options):
    return network(SamplerQNN, LOAD, interpret=parity, output_shape=2, **options)


def log_loss(outputs, y):
    return -np.log2(outputs[np.arange(len(y)), y])


class Quartic(L2Loss):
    def evaluate(self, predict, target):
        return ((predict - target) ** 4).sum(axis=1)


ONE, BOTH, SAMPLING = estimating(), estimating(TWO), sampling()
# The network, y, the loss, and each sample's value from the network's own outputs.
CASES = {
    "name": (ONE, REALS, "squared_error", lambda o: (o[:, 0] - REALS) ** 2),
    "several targets": (BOTH, PAIRS, L1Loss(), lambda o: abs(o - PAIRS).sum(axis=1)),
    "subclass": (BOTH, PAIRS, Quartic(), lambda o: ((o - PAIRS) ** 4).sum(axis=1)),
    "classes": (SAMPLING, NAMES, "cross_entropy", lambda o: log_loss(o, CLASSES)),
    "indexing": (SAMPLING, CLASSES, log_loss, lambda o: log_loss(o, CLASSES)),
    "strings": (SAMPLING, NAMES, lambda o, y: o[:, 0] * (y == "yes"), lambda o: o[:, 0] * CLASSES),
    "no labels": (BOTH, None, lambda o, y: o[:, 0] * o[:, 1], lambda o: o[:, 0] * o[:, 1]),
    "linear": (
        BOTH,
        REALS,
        lambda o, y: y * (3 - o[:, 0]) + o[:, 1],
        lambda o: REALS * (3 - o[:, 0]) + o[:, 1],
    ),
    "more targets than outputs": (
        ONE,
        PAIRS,
        lambda o, y: ((o - y) ** 2).prod(axis=1),
        lambda o: ((o - PAIRS) ** 2).prod(axis=1),
    ),
    "whole set only": (ONE, None, lambda o, _: (o[:, 0] - REALS) ** 2, lambda o: (o[:, 0] - REALS) ** 2),
}


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("name", CASES)
def test_value_gradient_and_minimum(name, weights):
    qnn, y, loss, by_sample = CASES[name]
    problem = Problem(qnn, X, y, loss=loss, sample_weight=weights)
    expected = [np.average(by_sample(qnn.forward(X, x)), weights=weights) for x in (START, -START)]
    np.testing.assert_allclose(problem([START, -START]), expected, rtol=1e-8)
    assert problem(START) == pytest.approx(expected[0])

    _, gradient = loss_and_gradient(CircuitObjective.of(problem.problem), START, np.arange(4))
    np.testing.assert_allclose(gradient, approx_fprime(START, problem), atol=1e-5)
    result = WSBD(seed=0).minimize(problem, START)
    assert result.route == "built-in simulator"
    assert result.fun == pytest.approx(problem(result.x))
    best = minimize(problem, result.x, method="L-BFGS-B", options={"maxiter": 20}).fun
    assert result.fun - best < 0.02 * (expected[0] - best)


@pytest.mark.parametrize(
    ("qnn", "loss", "linear"),
    [
        (SAMPLING, lambda o, y: 1 - o[:, 0], True),
        (ONE, lambda o, y: np.maximum(0, 1 - o[:, 0]), True),
        (ONE, lambda o, y: np.maximum(0, 0.999 - o[:, 0]), False),
        (SAMPLING, lambda o, y: np.minimum(o[:, 0], 0.999), False),
        (SAMPLING, lambda o, y: o[:, 0] + y * 1e-6 * o[:, 1] ** 2, False),
        (SAMPLING, log_loss, False),
        (BOTH, lambda o, y: o[:, 0] * o[:, 1], False),
        (BOTH, lambda o, y: np.maximum(o[:, 0] - o[:, 1], -1.99), False),
    ],
)
def test_only_a_function_that_is_linear_over_the_whole_range_trains_as_an_energy(qnn, loss, linear):
    assert Problem(qnn, X, CLASSES, loss=loss).problem.loss.linear == linear


def test_a_checkpoint_resumes_and_knows_the_function_and_the_weights(tmp_path):
    def fit(steps, path=tmp_path / "fit", **change):
        problem = Problem(
            SAMPLING, X, CLASSES, **{"loss": log_loss, "sample_weight": WEIGHTS} | change, shots=64
        )
        return WSBD(maxiter=steps, seed=0, checkpoint=path).minimize(problem, START)

    fit(3)
    np.testing.assert_array_equal(fit(6).x, fit(6, None).x)
    for change in ({"sample_weight": WEIGHTS**2}, {"loss": lambda o, y: log_loss(o, y) ** 2}):
        with pytest.raises(ValueError, match="loss"):
            fit(9, **change)


def test_cost_is_what_the_primitive_ran_and_weightless_samples_are_not_run():
    qnn = sampling(sampler=(spy := SpySampler(default_shots=1000, seed=np.random.default_rng(0))))
    problem = Problem(qnn, X, CLASSES, loss=log_loss, sample_weight=WEIGHTS, shots=32)
    problem(START)
    assert counts(problem.cost) == spy.counted() == (1, 7, 7 * 32)
    result = WSBD(budget=Budget(circuits=400), seed=0).minimize(problem, START)
    assert counts(problem.cost) == spy.counted()
    assert result.cost.circuits == problem.cost.circuits - 7 <= 400


@pytest.mark.parametrize("convert", [accelerate, lambda qnn: qnn])
def test_on_the_built_in_primitives(convert):
    exact = Problem(SAMPLING, X, CLASSES, loss=log_loss)
    noisy = Problem(convert(sampling(sampler=Sampler(seed=0))), X, CLASSES, loss=log_loss)
    assert 0 < abs(noisy(START) - exact(START)) < 0.1
    result = WSBD(budget=Budget(jobs=20), seed=0).minimize(noisy, START)
    assert (result.route, exact(result.x) < 0.7 * exact(START)) == ("built-in simulator", True)


def test_a_wide_shallow_network():
    width, rng = 40, np.random.default_rng(0)
    observables = [SparsePauliOp.from_sparse_list([("Z", [q], 1)], width) for q in (0, 20, 39)]
    qnn = network(EstimatorQNN, rotations("x", width), rotations("w", width), observables=observables)
    features, wanted = rng.uniform(0, 3, (6, width)), rng.uniform(0, 1, width)
    targets = np.cos(features + wanted)[:, [0, 20, 39]]
    problem = Problem(qnn, features, targets, loss=lambda o, y: (np.cosh(o - y) - 1).sum(axis=1))
    found = WSBD(seed=0).minimize(problem, np.zeros(width)).x
    np.testing.assert_allclose(found[[0, 20, 39]], wanted[[0, 20, 39]], atol=1e-2)


def test_a_function_costs_the_circuits_of_the_stock_loss():
    def cost(loss):
        problem = Problem(estimating(estimator=(spy := SpyEstimator())), X, REALS, loss=loss)
        WSBD.paper(maxiter=2, seed=0).minimize(problem, START)
        return spy.counted()

    assert cost(lambda o, y: np.cosh(o[:, 0] - y)) == cost("squared_error")


@pytest.mark.parametrize("shots", [None, 8])
def test_a_logarithm_survives_outputs_at_the_end_of_their_range(shots):
    def loss(outputs, y):
        return -np.log((1 + y * outputs[:, 0]) / 2) - 1e-3 * np.sqrt(1 - outputs[:, 0])

    qnn = network(EstimatorQNN, LOAD, rotations("w"), observables=SparsePauliOp("IZ"))
    problem = Problem(qnn, np.zeros((3, 2)), [1, 1, 1], loss=loss, shots=shots)
    result = WSBD(budget=Budget(circuits=3000), seed=0).minimize(problem, [1.0, 0.0])
    assert np.cos(result.x[0]) > 0.8


def test_a_network_with_no_inputs():
    wanted = np.array([0.5, 0.1, 0.1, 0.3])
    qnn = SamplerQNN(circuit=ANSATZ, weight_params=ANSATZ.parameters)
    result = WSBD(seed=0).minimize(Problem(qnn, None, wanted, loss="cross_entropy"), START)
    np.testing.assert_allclose(qnn.forward(None, result.x)[0], wanted, atol=0.02)


def test_a_loss_of_steps_is_a_black_box():
    problem = Problem(SAMPLING, X, CLASSES, loss=lambda o, y: o.argmax(axis=1) != y, sample_weight=WEIGHTS)
    result = WSBD(maxiter=2).minimize(problem, START)
    assert result.route == "black box"
    assert "no slope" in result.notes[0]


def test_layerwise_estimate_diagnostics_and_pickle():
    problem = Problem(SAMPLING, X, CLASSES, loss=log_loss, sample_weight=WEIGHTS)
    assert Layerwise(seed=0).minimize(problem, START).fun < 0.7 * problem(START)
    stock = Problem(SAMPLING, X[1:], CLASSES[1:], loss="cross_entropy")
    paper = WSBD.paper(maxiter=3)
    assert str(paper.estimate(problem)) == str(paper.estimate(stock))
    assert str(check_model(problem, seed=0))
    assert np.isfinite(loss_landscape(problem, resolution=3, seed=0).loss).all()
    assert pickle.loads(pickle.dumps(problem))(START) == problem(START)


@pytest.mark.parametrize("loss", ["cross_entropy", log_loss])
def test_data_as_users_hold_it(loss):
    clean = Problem(SAMPLING, X, CLASSES, loss=loss, sample_weight=WEIGHTS)(START)
    index = np.arange(8)[::-1]
    for features, y, weights in (
        (X.tolist(), CLASSES.tolist(), WEIGHTS.tolist()),
        (pd.DataFrame(X, index), pd.Series(CLASSES, index, dtype="Int64"), pd.Series(WEIGHTS, index)),
        (csr_array(X), pd.Categorical(CLASSES), 7 * WEIGHTS.astype("float32")[:, None]),
        (X.astype("float32"), CLASSES.astype(object), WEIGHTS),
    ):
        assert Problem(SAMPLING, features, y, loss=loss, sample_weight=weights)(START) == pytest.approx(clean)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"qnn": ANSATZ}, TypeError, "EstimatorQNN or a SamplerQNN"),
        ({"X": X[:, :1]}, ValueError, "takes 2 features"),
        ({"y": None}, ValueError, "Give y"),
        ({"y": REALS[:3]}, ValueError, "X has 8 samples"),
        ({"y": PAIRS}, ValueError, "1 outputs"),
        ({"loss": "squared"}, ValueError, "Did you mean 'squared_error'"),
        ({"loss": L2Loss}, TypeError, "an instance"),
        ({"loss": "cross_entropy"}, ValueError, "one output"),
        ({"loss": lambda o, y: (o - y) ** 2}, ValueError, r"broadcast.*outputs\[:, 0\]"),
        ({"loss": lambda o, y: ((o - y) ** 2).mean(axis=1)}, ValueError, "broadcast"),
        ({"loss": lambda o, y: abs(y - o[:, 0]).sum(axis=1), "y": REALS[:, None]}, ValueError, "broadcast"),
        ({"loss": lambda o, y: np.mean((o[:, 0] - y) ** 2)}, ValueError, "not their mean"),
        ({"loss": lambda o, y: o[:, 0] - o.mean()}, ValueError, "that sample alone"),
        ({"loss": lambda o, y: o[:, 3]}, IndexError, "index 3"),
        ({"loss": log_loss, "y": ["a", None] * 4}, ValueError, "missing label"),
        ({"qnn": SAMPLING, "y": list("abcabcab")}, ValueError, "3 classes"),
        ({"sample_weight": -WEIGHTS}, ValueError, "0 or more"),
        ({"sample_weight": 0 * WEIGHTS}, ValueError, "not zero"),
        ({"sample_weight": WEIGHTS[:3]}, ValueError, "one weight for each"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        Problem(**{"qnn": ONE, "X": X, "y": REALS, "loss": "squared_error"} | change)
