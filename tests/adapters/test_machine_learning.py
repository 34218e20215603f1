"""The classifiers and regressors of qiskit-machine-learning, unmodified."""

import numpy as np
import pytest
from qiskit.primitives import StatevectorSampler
from qiskit_machine_learning.algorithms import VQC, VQR, NeuralNetworkRegressor
from qiskit_machine_learning.algorithms.objective_functions import BinaryObjectiveFunction
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import ADAM, SPSA, GradientDescent
from qiskit_machine_learning.utils.loss_functions import L2Loss

from qiskit_wsbd import WSBD, adapters
from qiskit_wsbd.problems.black_box import BlackBox
from qiskit_wsbd.problems.problem import CircuitProblem
from tests.adapters.toys import (
    ANSATZ,
    BITS,
    CORNERS,
    ENCODING,
    LOAD,
    MODELS,
    REALS,
    START,
    THREE,
    TURN,
    X,
    assert_same_loss,
    network,
    placing,
    watch,
)
from tests.problems.asking import loss_and_gradient

PLAIN_LABELS = ("multi-class observables", "parity classifier", "multi-class outcomes", "sampler regressor")


def build(name="VQC", **options):
    return MODELS[name][0](None, **{"initial_point": START, **options})


def fit(name="VQC", **options):
    return build(name, **options).fit(X, MODELS[name][1])


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "cross_entropy"])
@pytest.mark.parametrize("name", MODELS)
def test_the_objective_is_the_loss_of_the_host(name, loss):
    model, labels = build(name, loss=loss), MODELS[name][1]
    if loss == "cross_entropy" and name in PLAIN_LABELS:  # upstream fails on the shapes
        with pytest.raises(ValueError, match="one_hot=True"):
            watch(model, X, labels)
    else:
        assert_same_loss(watch(model, X, labels))


@pytest.mark.parametrize("name", MODELS)
def test_the_default_lowers_the_loss_and_reports_it(name):
    own = watch(build(name), X, MODELS[name][1]).fun
    result = fit(name, optimizer=WSBD(seed=0)).fit_result
    assert result.fun == pytest.approx(own(result.x), abs=1e-8)
    assert result.fun < own(START) - 0.01


def test_cross_entropy_is_differentiated_where_upstream_is_not():
    seen = watch(VQC(feature_map=LOAD, ansatz=TURN), CORNERS[:2], np.arange(2), np.array([1.0, 0.0]))
    assert seen.jac(seen.x0)[0] == pytest.approx(0.1934, abs=1e-4)
    assert loss_and_gradient(seen.objective, seen.x0, np.arange(2))[1][0] == pytest.approx(0.7881, abs=1e-4)


def test_a_sampled_probability_of_zero_stays_finite():
    vqc = VQC(
        feature_map=LOAD, ansatz=TURN, sampler=StatevectorSampler(default_shots=8), initial_point=np.zeros(2)
    )
    vqc.optimizer = WSBD(GradientDescent(learning_rate=0.1), maxiter=5, seed=0)
    result = vqc.fit(CORNERS[:2], np.array([1, 0])).fit_result
    assert np.isfinite(result.fun)
    assert np.abs(result.x).max() < 10


@pytest.mark.parametrize("step", [lambda: ADAM(maxiter=3, lr=0.1), lambda: GradientDescent(3, 0.3)])
@pytest.mark.parametrize("name", ["VQC", "one-hot observables"])
def test_descent_follows_the_stock_trajectory(name, step):
    stock = fit(name, loss="squared_error", optimizer=step())
    ours = fit(name, loss="squared_error", optimizer=WSBD(step(), freeze_fraction=0))
    np.testing.assert_allclose(ours.weights, stock.weights, atol=1e-8)


@pytest.mark.parametrize("name", ["VQR", "parity classifier"])
def test_adam_follows_the_stock_trajectory_where_jac_is_a_row(name):
    stock = fit(name, optimizer=ADAM(maxiter=3, lr=0.1, amsgrad=True))
    ours = fit(name, optimizer=WSBD(ADAM(maxiter=3, lr=0.1, amsgrad=True), freeze_fraction=0))
    np.testing.assert_allclose(ours.weights, stock.weights.ravel(), atol=1e-8)


@pytest.mark.parametrize(
    "step", [None, ADAM(lr=0.1), GradientDescent(), SPSA()], ids=lambda s: type(s).__name__
)
def test_the_callback_gets_each_iterate_and_its_loss(step):
    calls = []
    fit(
        optimizer=WSBD(step, maxiter=4, seed=0),
        callback=lambda weights, value: calls.append((weights, value)),
    )
    assert len(calls) == 4
    np.testing.assert_array_equal(calls[0][0], START)
    assert all(isinstance(value, float) for _, value in calls)
    if isinstance(step, ADAM | GradientDescent):
        own = watch(build(), X, BITS).fun
        np.testing.assert_allclose([value for _, value in calls], [own(weights) for weights, _ in calls])


def test_each_model_hears_its_own_callback_whatever_the_optimizer_holds():
    optimizer, first, second = WSBD(maxiter=2, seed=0), [], []
    silent = build(optimizer=optimizer)
    loud = build(optimizer=optimizer, callback=lambda *call: first.append(call))
    silent.fit(X, BITS)
    assert not first
    loud.callback = lambda *call: second.append(call)
    loud.optimizer = WSBD(maxiter=3, seed=0)
    loud.fit(X, BITS)
    assert (len(first), len(second)) == (0, 3)


def test_a_fit_that_a_callback_stops_leaves_a_usable_model():
    records = []
    model = fit(optimizer=WSBD(seed=0, callback=lambda record: records.append(record) or len(records) == 2))
    assert model.fit_result.nit == 2
    assert model.predict(X).shape == (4,)


def test_a_zero_gradient_on_a_seeded_sampler_does_not_end_the_run():
    sampler = StatevectorSampler(default_shots=16, seed=1)
    vqc = VQC(feature_map=LOAD, ansatz=TURN, loss="squared_error", sampler=sampler, initial_point=np.zeros(2))
    vqc.optimizer = WSBD(ADAM(maxiter=6), seed=0)
    assert vqc.fit(CORNERS[:2], np.arange(2)).fit_result.nit == 6


def test_warm_start_goes_on_from_the_last_weights():
    step = GradientDescent(learning_rate=0.3)
    model = fit(optimizer=WSBD(step, maxiter=2, freeze_fraction=0), warm_start=True)
    unbroken = fit(optimizer=WSBD(step, maxiter=4, freeze_fraction=0))
    np.testing.assert_allclose(model.fit(X, BITS).weights, unbroken.weights)


def test_without_warm_start_a_second_fit_repeats_the_first():
    model = fit(optimizer=WSBD(maxiter=3, seed=0))
    first = model.fit_result
    np.testing.assert_array_equal(model.fit(X, BITS).weights, first.x)
    assert model.fit_result.cost == first.cost


@pytest.mark.parametrize(
    ("name", "options"), [("VQC of three classes", {"pass_manager": placing(4, 3)}), ("VQR", {})]
)
def test_a_saved_model_predicts_and_trains_on(name, options, tmp_path):
    live = (number for number in range(99))  # a generator, which cannot be pickled
    optimizer = WSBD(maxiter=3, seed=0, callback=lambda _: next(live) < 0)
    model = fit(name, optimizer=optimizer, warm_start=True, **options)
    model.to_dill(tmp_path / "model")
    loaded = type(model).from_dill(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.fit_result.cost == model.fit_result.cost
    labels = MODELS[name][1]
    np.testing.assert_array_equal(loaded.fit(X, labels).weights, model.fit(X, labels).weights)


class Quartic(L2Loss):
    def evaluate(self, predict, target):
        return super().evaluate(predict, target) ** 2


class Centred(L2Loss):
    def evaluate(self, predict, target):
        return super().evaluate(predict - predict.mean(axis=0), target)


class Doubled(EstimatorQNN):
    def _forward(self, input_data, weights):
        return 2 * super()._forward(input_data, weights)


class Penalised(VQR):
    def _get_objective(self, function):
        return lambda weights: function.objective(weights) + 0.1 * weights @ weights


BLACK_BOXES = {
    "loss": lambda **options: build("VQR", loss=Centred(), **options),
    "network": lambda **options: NeuralNetworkRegressor(network(Doubled), initial_point=START, **options),
    "model": lambda **options: Penalised(2, ENCODING, ANSATZ, initial_point=START, **options),
}


@pytest.mark.parametrize("name", BLACK_BOXES)
def test_a_subclass_that_computes_something_else_trains_as_a_black_box(name):
    seen, calls = watch(BLACK_BOXES[name](), X, REALS), []
    assert isinstance(seen.host.problem, BlackBox)
    near = seen.host.problem.evaluate(np.array([START, START + 1e-7]))
    assert near[0] != near[1]  # upstream's cache would make them equal

    optimizer = WSBD(ADAM(lr=0.05), maxiter=5, seed=0)
    result = (
        BLACK_BOXES[name](optimizer=optimizer, callback=lambda *c: calls.append(c)).fit(X, REALS).fit_result
    )
    assert result.fun == pytest.approx(seen.fun(result.x))
    assert result.fun < seen.fun(START)
    assert len(calls) == 5
    assert "black box" in result.route
    assert "black box, which is slower, because" in result.notes[0]


def test_a_black_box_is_repaired_too_and_knows_of_its_noise():
    sampler = StatevectorSampler(seed=1)
    vqc = VQC(feature_map=LOAD, ansatz=TURN, loss=Centred(), sampler=sampler, pass_manager=placing(3, 4))
    assert watch(vqc, CORNERS, np.arange(3), np.zeros(2)).host.problem.noisy
    assert vqc.predict(CORNERS).tolist() == [0, 1, 2]


def test_a_subclass_that_only_adds_keeps_the_circuit_route():
    class Named(EstimatorQNN):
        label = "mine"

    assert isinstance(watch(NeuralNetworkRegressor(network(Named)), X, REALS).host.problem, CircuitProblem)


def test_any_loss_over_plain_labels_keeps_the_circuit_route():
    assert_same_loss(watch(build("multi-class outcomes", loss=Quartic()), X, THREE))


def test_an_objective_used_without_a_model():
    objective, calls = BinaryObjectiveFunction(X, REALS, network(EstimatorQNN), L2Loss()), []
    host = adapters.adapt(objective.objective, None, 4, lambda weights, value: calls.append(value))
    host.notify(1, START, 0.5)
    assert isinstance(host.problem, CircuitProblem)
    assert calls == [0.5]
