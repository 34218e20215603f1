import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import n_local, real_amplitudes, z_feature_map
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import EstimatorV2 as AerEstimator
from qiskit_algorithms.optimizers import ADAM, COBYLA
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_classification, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from qiskit_wsbd import WSBD, Budget, Layerwise
from qiskit_wsbd.diagnostics import check_model
from qiskit_wsbd.primitives import Estimator
from qiskit_wsbd.sklearn import QuantumClassifier, QuantumRegressor
from qiskit_wsbd.sklearn.head import LogLoss, Scaled
from qiskit_wsbd.sklearn.run import Survey
from tests.spies import SpyEstimator, SpySampler, counts

SAVED = Path(__file__).parent / "training/checkpoint/fixtures/classifier.pickle"
IRIS = load_iris(return_X_y=True)
MOONS = make_moons(60, noise=0.1, random_state=0)
SMALL = {"feature_map": z_feature_map(2, reps=1), "ansatz": real_amplitudes(2, reps=1)}


@parametrize_with_checks(
    [kind(optimizer=WSBD(maxiter=25, batch_size=64)) for kind in (QuantumClassifier, QuantumRegressor)]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("data", [IRIS, load_wine(return_X_y=True)])
def test_the_default_is_within_three_points_of_logistic_regression(data):
    linear = cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), *data).mean()
    assert cross_val_score(QuantumClassifier(random_state=0), *data).mean() > linear - 0.03


def test_the_default_learns_two_moons():
    moons = make_moons(200, noise=0.15, random_state=1)
    assert cross_val_score(QuantumClassifier(random_state=0), *moons, cv=3).mean() > 0.95


def test_probabilities_are_those_of_a_statevector_under_the_head():
    model = QuantumClassifier(optimizer=WSBD(maxiter=20), random_state=0).fit(*IRIS)
    for features in IRIS[0][::50]:
        inputs = (features - model.input_offset_) / model.input_scale_
        values = zip([*model.input_params_, *model.weight_params_], [*inputs, *model.weights_], strict=True)
        state = Statevector(model.circuit_.assign_parameters(dict(values)))
        outputs = np.real([state.expectation_value(observable) for observable in model.observables_])
        assert model.predict_proba([features])[0] == pytest.approx(
            softmax(model.scale_ * outputs + model.offset_)
        )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_loss_is_scikit_learns_and_its_derivatives_are_true(classes):
    outputs, targets = (
        np.random.default_rng(0).normal(size=(6, 1 if classes == 2 else 3)),
        np.eye(classes)[np.arange(6) % classes],
    )
    logits = outputs if classes > 2 else np.c_[np.zeros(6), outputs]
    assert LogLoss(0).value(outputs, targets).mean() == pytest.approx(
        log_loss(targets, softmax(logits, axis=1))
    )
    loss, nudge = Scaled(LogLoss(0.1), 2.0), 1e-4 * np.eye(outputs.shape[1])[0]
    low, middle, high = (loss.value(outputs + side * nudge, targets) for side in (-1, 0, 1))
    slope, curvature = loss.expand(outputs, targets)
    assert slope[:, 0] == pytest.approx((high - low) / 2e-4, abs=1e-6)
    assert curvature[:, 0] == pytest.approx((high + low - 2 * middle) / 1e-8, abs=1e-5)


def test_the_head_recovers_a_scale_and_offset_that_the_circuit_cannot():
    circuit, (x,) = QuantumCircuit(1), ParameterVector("x", 1)
    circuit.ry(x, 0)
    X = np.linspace(0, 2, 400)[:, None]
    model = QuantumRegressor(circuit, real_amplitudes(1, reps=0), optimizer=WSBD(maxiter=0))
    model.fit(X, 1000 + 50 * np.cos(X[:, 0]), initial_weights=[0.0])
    assert [*model.scale_, *model.offset_] == pytest.approx([50, 1000], rel=0.01)


def test_a_regressor_fits_several_targets_in_their_own_units():
    X = np.random.default_rng(0).uniform(0, 500, (80, 2))
    y = np.c_[1e6 + X[:, 0] * X[:, 1], 1e-6 * np.sin(X[:, 0] / 100)]
    assert QuantumRegressor(random_state=0).fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.98


def test_frames_and_strings_give_the_same_model_as_arrays():
    names, model = np.array(["a", "b", "c"]), QuantumClassifier(optimizer=WSBD(maxiter=20), random_state=0)
    frame = pd.DataFrame(IRIS[0], columns=list("wxyz"))
    found = clone(model).fit(frame, pd.Series(names[IRIS[1]])).predict(frame)
    assert found.tolist() == names[model.fit(*IRIS).predict(IRIS[0])].tolist()


def test_class_weights_are_sample_weights_and_find_more_of_a_rare_class():
    X, y = make_classification(300, 4, weights=[0.9], class_sep=0.2, random_state=0)
    plain, weighted = (QuantumClassifier(class_weight=w, random_state=0).fit(X, y) for w in (None, {1: 9}))
    assert recall_score(y, weighted.predict(X)) > recall_score(y, plain.predict(X)) + 0.15
    assert clone(plain).fit(X, y, 1 + 8 * y).weights_.tolist() == weighted.weights_.tolist()


def test_early_stopping_keeps_the_weights_of_the_lowest_held_out_loss(monkeypatch):
    seen, loss = [], Survey.loss
    monkeypatch.setattr(Survey, "loss", lambda survey, x: seen.append(x) or loss(survey, x))
    X, y = make_classification(80, 16, flip_y=0.4, random_state=0)
    whole, early = (
        QuantumClassifier(early_stopping=share, random_state=0).fit(X, y) for share in (False, 0.4)
    )
    best = early.validation_losses_.argmin()
    assert len(seen) == len(early.validation_losses_) == best + 11
    assert early.weights_.tolist() == early.result_.x.tolist() == seen[best].tolist() != seen[-1].tolist()
    assert early.result_.message == "the validation loss has stopped falling"
    assert early.result_.cost.circuits < whole.result_.cost.circuits / 2


@pytest.mark.parametrize("flipped", [0, 0.1])
def test_early_stopping_holds_out_samples_and_not_whole_values_of_discrete_features(flipped):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 2))
    truth = X[:, 0] ^ X[:, 1]
    model = QuantumClassifier(early_stopping=True, random_state=0).fit(X, truth ^ (rng.random(600) < flipped))
    assert model.score(X, truth) == 1


@pytest.mark.parametrize(
    ("spy", "limit"),
    [
        (SpyEstimator(), {"circuits": 500}),
        (SpyEstimator(), {"jobs": 7}),
        (SpyEstimator(default_precision=0.1), {"qpu_seconds": 30}),
        (SpySampler(default_shots=8), {"shots": 4000}),
    ],
)
def test_every_circuit_of_a_fit_is_in_its_budget_and_its_cost(spy, limit):
    optimizer = WSBD(budget=Budget(**limit))
    model = clone(QuantumClassifier(**SMALL, optimizer=optimizer, primitive=spy, early_stopping=0.1))
    result = model.set_params(random_state=0).fit(MOONS[0][:30], MOONS[1][:30]).result_
    ((unit, most),) = limit.items()
    assert spy.counted() == counts(result.cost)
    assert most / 2 < getattr(result.cost, unit) <= most
    assert (result.stop_reason, result.notes, spy.jobs[-1].rows) == ("budget", (), 27)
    assert len(model.validation_losses_)
    model.predict(MOONS[0][:5])
    assert spy.jobs[-1].rows == 5


@pytest.mark.parametrize("sampler", [False, True])
def test_a_transpiled_circuit_on_aer_predicts_as_the_plain_one(sampler):
    backend = GenericBackendV2(5, coupling_map=[[q, q + 1] for q in range(4)], noise_info=False, seed=0)
    manager = generate_preset_pass_manager(1, backend, initial_layout=[4, 2, 3, 0], seed_transpiler=0)
    X, y = MOONS[0][:12], MOONS[1][:12]
    plain = QuantumClassifier(random_state=0).fit(*MOONS)
    primitive = (
        BackendSamplerV2(backend=backend, options={"seed_simulator": 0}) if sampler else AerEstimator()
    )
    model = QuantumClassifier(optimizer=WSBD(maxiter=0), primitive=primitive, pass_manager=manager)
    model.fit(*MOONS, initial_weights=plain.weights_)
    assert model.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=0.05 if sampler else 1e-6)
    assert model.score(X, y) == 1


def test_a_search_over_the_optimizer_runs_in_parallel_as_it_does_alone():
    pipeline = make_pipeline(
        StandardScaler(), QuantumClassifier(optimizer=WSBD(ADAM(), maxiter=15), random_state=0)
    )
    grid = [
        {"quantumclassifier__optimizer__step__lr": [1e-6, 0.1]},
        {"quantumclassifier__optimizer": [Layerwise(maxiter=5)]},
    ]
    alone, parallel = (
        GridSearchCV(pipeline, grid, cv=2, n_jobs=n, error_score="raise").fit(*IRIS) for n in (1, 2)
    )
    scores = parallel.cv_results_["mean_test_score"]
    assert scores.tolist() == alone.cv_results_["mean_test_score"].tolist()
    assert scores[1] > scores[0]


def test_a_pickle_names_only_public_classes_and_predicts_the_same():
    manager = generate_preset_pass_manager(1, GenericBackendV2(6, seed=0))
    model = QuantumClassifier(
        optimizer=WSBD(budget=Budget(jobs=20)), pass_manager=manager, early_stopping=True
    )
    model.fit(*IRIS)
    data = pickle.dumps(model)
    names = {
        text for _, text, _ in pickletools.genops(data) if isinstance(text, str) and "qiskit_wsbd" in text
    }
    assert names == {"qiskit_wsbd", "qiskit_wsbd.sklearn"}
    assert pickle.loads(data).predict_proba(IRIS[0]).tolist() == model.predict_proba(IRIS[0]).tolist()


def test_a_stored_classifier_predicts_as_it_did():
    model = pickle.loads(SAVED.read_bytes())
    assert model.predict_proba(IRIS[0][[70]])[0] == pytest.approx([0.023448, 0.694698, 0.281854], abs=1e-6)
    assert model.fit(*IRIS, initial_weights=model.weights_).score(*IRIS) > 0.9


class Device(BackendV2):
    """A backend that counts as billed, and cannot run."""

    target, max_circuits, run = GenericBackendV2(4, seed=0).target, None, None

    @classmethod
    def _default_options(cls):
        return GenericBackendV2._default_options()


def test_a_device_needs_a_limit_and_is_never_pickled():
    backend = Device()
    manager = generate_preset_pass_manager(0, target=backend.target)
    model = QuantumClassifier(primitive=BackendSamplerV2(backend=backend), pass_manager=manager)
    with pytest.raises(ValueError, match="real device with no limit"):
        model.fit(*MOONS)
    fitted = QuantumClassifier(optimizer=WSBD(maxiter=2)).fit(*MOONS)
    expected = fitted.predict_proba(MOONS[0])
    data = pickle.dumps(fitted.set_params(primitive=model.primitive))
    assert b"Device" not in data
    with pytest.raises(TypeError, match="credentials"):
        pickle.loads(data).predict(MOONS[0])
    assert pickle.loads(data).set_params(primitive=None).predict_proba(MOONS[0]).tolist() == expected.tolist()


@pytest.mark.parametrize("transpiled", [False, True])
def test_a_fitted_model_moves_to_another_primitive(transpiled):
    ansatz, backend = n_local(2, "ry", "crx", reps=1), GenericBackendV2(3, noise_info=False, seed=0)
    model = QuantumClassifier(ansatz=ansatz, optimizer=WSBD(maxiter=3), random_state=0).fit(*MOONS)
    expected = model.predict_proba(MOONS[0][:4])
    manager = generate_preset_pass_manager(1, backend, initial_layout=[2, 0]) if transpiled else None
    model.set_params(primitive=Estimator(backend) if transpiled else AerEstimator(), pass_manager=manager)
    assert model.predict_proba(MOONS[0][:4]) == pytest.approx(expected, abs=1e-6)


def test_a_dry_run_and_the_diagnostics_take_an_estimator_and_leave_it_as_it_is():
    optimizer, spy = WSBD(ADAM(), maxiter=2, freeze_fraction=0), SpyEstimator()
    model = QuantumRegressor(**SMALL, optimizer=optimizer, primitive=spy)
    estimate, check = optimizer.estimate(model, *MOONS), check_model(model, *MOONS)
    assert not spy.jobs
    assert not hasattr(model, "circuit_")
    result = model.fit(*MOONS).result_
    assert estimate.fit.circuits == result.cost.circuits - spy.jobs[-1].rows
    assert tuple(check.dead) == result.dead


def test_the_default_optimizers_settings_can_be_set():
    assert QuantumClassifier().set_params(optimizer__maxiter=2).fit(*MOONS).result_.nit == 2


@pytest.mark.parametrize("random_state", [0, None])
def test_a_rerun_with_a_checkpoint_sends_nothing(tmp_path, random_state):
    spy, optimizer = SpyEstimator(), WSBD(maxiter=3, checkpoint=tmp_path / "fit.npz")
    model = QuantumRegressor(**SMALL, optimizer=optimizer, primitive=spy, random_state=random_state)
    first = clone(model).fit(*MOONS)
    second = clone(model).fit(*MOONS)
    assert spy.counted() == counts(first.result_.cost) == counts(second.result_.cost)
    assert second.scale_ == first.scale_


def test_an_interrupted_fit_leaves_its_steps_and_no_model():
    def interrupt(record):
        if record.step == 3:
            raise KeyboardInterrupt

    model = QuantumClassifier(optimizer=WSBD(maxiter=1)).fit(*MOONS)
    with pytest.raises(KeyboardInterrupt, match=r"optimizer_\.last_result"):
        model.set_params(optimizer=WSBD(callback=interrupt)).fit(*IRIS)
    assert model.optimizer_.last_result.nit == 3
    with pytest.raises(NotFittedError):
        model.predict(IRIS[0])


@pytest.mark.parametrize(
    ("settings", "shape", "classes", "message"),
    [
        ({}, (40, 33), 2, r"at most 32.*PCA\(8\)"),
        ({}, (40, 2), 16, "ansatz on 5 or more qubits"),
        ({"feature_map": z_feature_map(2)}, (40, 3), 2, r"PCA\(2\)"),
        ({"feature_map": z_feature_map(2), "ansatz": real_amplitudes(3)}, (40, 2), 2, "same width"),
        ({"ansatz": "real_amplitudes"}, (40, 2), 2, "QuantumCircuit"),
        ({"optimizer": COBYLA()}, (40, 2), 2, "a WSBD or a Layerwise"),
        ({"pass_manager": 1}, (40, 2), 2, "pass_manager"),
        ({"early_stopping": 1.5}, (40, 2), 2, "early_stopping"),
        ({"early_stopping": True, "optimizer": WSBD(checkpoint="fit.npz")}, (40, 2), 2, "checkpoint"),
        ({"optimizer": WSBD(budget=Budget(circuits=50))}, (40, 2), 2, "too small"),
        ({"class_weight": {0: -1}}, (40, 2), 2, "negative"),
    ],
)
def test_what_cannot_be_fitted_is_refused_before_any_job(settings, shape, classes, message):
    spy, X = SpyEstimator(), np.random.default_rng(0).normal(size=shape)
    with pytest.raises((TypeError, ValueError), match=message):
        QuantumClassifier(**settings, primitive=spy).fit(X, np.arange(len(X)) % classes)
    assert not spy.jobs
