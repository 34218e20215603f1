import copy
import pickle
import pickletools
from pathlib import Path

import dill
import numpy as np
import pytest
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import VQC, VQR
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.exceptions import QiskitMachineLearningError
from qiskit_machine_learning.gradients import ParamShiftSamplerGradient, SPSAEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import ADAM
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from qiskit_wsbd import WSBD, Budget, accelerate
from qiskit_wsbd.adapters import accelerated
from qiskit_wsbd.primitives import Estimator, Sampler
from qiskit_wsbd.runners.connection import Connection
from tests.adapters.toys import (
    CORNERS,
    LOAD,
    MODELS,
    REALS,
    START,
    THREE,
    TURN,
    X,
    line,
    network,
    parity,
    placing,
)
from tests.models import finite_differences, random_circuit
from tests.spies import ExactSpySampler, SpyEstimator, SpySampler, counts

SAVED = Path(__file__).parents[1] / "training/checkpoint/fixtures/accelerated-vqr.dill"
OPERATORS = [SparsePauliOp(["ZI", "XY", "II"], [1, 0.5, 2]), SparsePauliOp("IX")]
NETWORKS = {
    "one observable": (EstimatorQNN, {}),
    "two observables": (EstimatorQNN, {"observables": OPERATORS}),
    "outcomes": (SamplerQNN, {}),
    "parity": (SamplerQNN, {"interpret": parity, "output_shape": 2}),
    "tuples": (SamplerQNN, {"interpret": lambda b: (b % 2, b // 2 * 2), "output_shape": (2, 3)}),
}


@pytest.fixture
def no_jobs(monkeypatch):
    """Call it, and from then on the reference primitives fail if they are run."""

    def forbid():
        for kind in (QMLEstimator, QMLSampler, StatevectorEstimator, StatevectorSampler):
            monkeypatch.setattr(kind, "run", lambda *_, **__: pytest.fail("A primitive was run."))

    return forbid


def passes(qnn, x, weights=START):
    return [qnn.forward(x, weights), *qnn.backward(x, weights)]


def assert_same(found, expected):
    for ours, stock in zip(found, expected, strict=True):
        assert type(ours) is type(stock)
        if stock is not None:
            np.testing.assert_allclose(ours, stock, atol=1e-9, strict=True)


@pytest.mark.parametrize("name", NETWORKS)
def test_both_passes_equal_the_stock_ones_for_every_shape_of_input(name, no_jobs):
    kind, options = NETWORKS[name]
    qnn, inputs = network(kind, **options), [X[0].tolist(), X[:2, None].astype(np.float32)]

    def results():
        for qnn.input_gradients, x in zip((False, True), inputs, strict=True):
            yield from passes(qnn, x)

    expected = list(results())
    assert accelerate(qnn) is qnn is accelerate(qnn)
    assert isinstance(qnn, kind)
    no_jobs()
    assert_same(list(results()), expected)


def test_a_sparse_network_stays_sparse():
    sparse = pytest.importorskip("sparse")
    found = passes(accelerate(network(SamplerQNN, sparse=True, input_gradients=True)), X[0])
    assert all(type(values) is sparse.COO for values in found)
    expected = passes(network(SamplerQNN, input_gradients=True), X[0])
    assert_same([values.todense() for values in found], expected)


@pytest.mark.parametrize("kind", [EstimatorQNN, SamplerQNN])
@pytest.mark.parametrize("inputs", [0, 2])
def test_a_network_may_lack_inputs_or_weights(kind, inputs):
    role = "input_params" if inputs else "weight_params"
    qnn = kind(circuit=TURN, input_gradients=True, **{role: TURN.parameters})
    values = (X[:2], None) if inputs else (None, START[:2])
    expected = passes(qnn, *values)
    assert_same(passes(accelerate(qnn), *values), expected)


@pytest.mark.parametrize("seed", range(3))
def test_derivatives_follow_shared_and_nested_angles_also_in_pieces(seed, monkeypatch):
    monkeypatch.setattr("qiskit_wsbd.problems.compiled._PIECE", 1)
    rng = np.random.default_rng(seed)
    circuit, weights, inputs = random_circuit(rng, qubits=2, inputs=2)
    weights, inputs = ([p for p in group if p in circuit.parameters] for group in (weights, inputs))
    qnn = EstimatorQNN(
        circuit=circuit,
        input_params=inputs,
        weight_params=weights,
        observables=OPERATORS,
        input_gradients=True,
    )
    fast, x, w = accelerate(copy.copy(qnn)), rng.random((2, len(inputs))), rng.random(len(weights))
    by_input = finite_differences(lambda move: qnn.forward(x + move, w), 0 * x[0])
    by_weight = finite_differences(lambda point: qnn.forward(x, point), w)
    for found, slopes in zip(fast.backward(x, w), (by_input, by_weight), strict=True):
        np.testing.assert_allclose(found, np.moveaxis(slopes, 0, -1), atol=1e-7)


def test_an_estimator_has_the_stock_noise():
    """Forwards it is the network's precision, and backwards the Estimator's, on dead weights too."""
    noisy = StatevectorEstimator(default_precision=0.2, seed=np.random.default_rng(0))
    options = {"observables": SparsePauliOp("IZ", 5), "input_gradients": True}
    qnn = accelerate(network(EstimatorQNN, LOAD, TURN, estimator=noisy, default_precision=0.05, **options))
    exact = passes(network(EstimatorQNN, LOAD, TURN, **options), X[0], START[:2])
    found = passes(qnn, np.tile(X[0], (4000, 1)), START[:2])
    for values, mean, spread in zip(found, exact, [0.05, 0.2 / 2**0.5, 0.2 / 2**0.5], strict=True):
        np.testing.assert_allclose(values.mean(axis=0), mean[0], atol=spread / 15)
        np.testing.assert_allclose(values.std(axis=0), spread, rtol=0.05)


def test_a_sampler_has_the_stock_noise():
    sampler = StatevectorSampler(default_shots=50, seed=np.random.default_rng(0))
    exact = network(SamplerQNN, LOAD, TURN)
    qnn = accelerate(network(SamplerQNN, LOAD, TURN, sampler=sampler))
    outputs, _, slopes = passes(qnn, np.tile(X[0], (4000, 1)), [1.0, 1.5])
    p, plus, minus = (exact.forward(X[0], [1.0 + s * np.pi / 2, 1.5])[0] for s in (0, 1, -1))
    np.testing.assert_allclose(outputs * 50, np.round(outputs * 50), atol=1e-9)
    np.testing.assert_allclose(np.cov(outputs.T), (np.diag(p) - np.outer(p, p)) / 50, atol=3e-4)
    np.testing.assert_allclose(slopes[..., 0].mean(axis=0), (plus - minus) / 2, atol=3e-3)
    np.testing.assert_allclose(
        slopes[..., 0].var(axis=0), (plus - plus**2 + minus - minus**2) / 200, rtol=0.1
    )


def test_the_built_in_primitives_keep_their_noise_and_their_seed():
    def draws(convert):
        qnn = network(EstimatorQNN, estimator=Estimator(seed=0), observables=OPERATORS, default_precision=0.1)
        return convert(qnn).forward(np.tile(X[0], (3000, 1)), START)

    found, stock = draws(accelerate), draws(lambda qnn: qnn)
    np.testing.assert_array_equal(found, draws(accelerate))
    np.testing.assert_allclose(found.mean(axis=0), stock.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(found.std(axis=0), stock.std(axis=0), rtol=0.07)
    qnn = accelerate(network(SamplerQNN, sampler=Sampler(default_shots=10, seed=0)))
    assert not np.array_equal(qnn.forward(X, START), qnn.forward(X, START))


@pytest.mark.parametrize(("seed", "repeats"), [(1, True), (np.random.default_rng(1), False), (None, False)])
def test_only_an_integer_seed_repeats_its_noise(seed, repeats):
    qnn = network(SamplerQNN, sampler=StatevectorSampler(seed=seed))
    for _ in ("stock", "accelerated"):
        assert np.array_equal(qnn.forward(X, START), qnn.forward(X, START)) == repeats
        accelerate(qnn)


@pytest.mark.parametrize("name", ["VQC", "VQC of three classes", "VQR", "multi-class observables"])
def test_a_stock_optimizer_takes_the_same_steps(name, no_jobs):
    build, y, _ = MODELS[name]
    stock, fast = (build(None, optimizer=ADAM(maxiter=2, lr=0.1), initial_point=START) for _ in "ab")
    stock.fit(X, y)
    predicted, score = stock.predict(X), stock.score(X, y)
    no_jobs()
    accelerate(fast).neural_network.forward(X, START)  # compiled before `fit` changes the network
    np.testing.assert_allclose(fast.fit(X, y).weights, stock.weights, atol=1e-7)
    np.testing.assert_allclose(fast.predict(X), predicted, atol=1e-7)
    assert fast.score(X, y) == pytest.approx(score)


@pytest.mark.parametrize("name", ["VQC of three classes", "VQR"])
def test_wsbd_trains_it_as_it_does_the_stock_model(name):
    build, y, _ = MODELS[name]
    stock, fast = (
        build(None, optimizer=WSBD(maxiter=3, shots=100, seed=0), initial_point=START) for _ in "ab"
    )
    stock.fit(X, y)
    accelerate(fast).fit(X, y)
    assert (fast.fit_result.cost, fast.fit_result.notes) == (stock.fit_result.cost, stock.fit_result.notes)
    np.testing.assert_array_equal(fast.weights, stock.weights)
    assert_same(*([model.neural_network.forward(X, START)] for model in (fast, stock)))


def test_a_hand_written_cost_is_charged_what_its_stock_jobs_would_cost():
    def train(qnn):
        fit = WSBD(budget=Budget(jobs=40), seed=0)
        return fit.minimize(lambda w: float((qnn.forward(X[:2], w) ** 2).sum()), START).cost

    spy = SpyEstimator(seed=1)
    train(network(EstimatorQNN, estimator=spy, observables=OPERATORS))
    cost = train(accelerate(network(EstimatorQNN, estimator=StatevectorEstimator(), observables=OPERATORS)))
    assert 0 < cost.jobs <= 40
    assert counts(cost) == tuple(cost.jobs * n for n in (1, spy.jobs[0].circuits, spy.jobs[0].shots))


def test_each_pass_is_compiled_once_even_for_amplitude_encoding(monkeypatch):
    qnn, x, compiled = network(SamplerQNN, raw_feature_vector(4)), X.reshape(2, 4), []
    slopes = finite_differences(lambda weights: qnn.forward(x, weights), START)
    monkeypatch.setattr(accelerated, "Connection", lambda *given: compiled.append(1) or Connection(*given))
    for _ in range(3):
        np.testing.assert_allclose(passes(accelerate(qnn), x)[2], np.moveaxis(slopes, 0, -1), atol=1e-6)
    assert len(compiled) == 2


def test_changes_to_the_network_are_followed():
    stock, fast = network(SamplerQNN), accelerate(network(SamplerQNN))
    fast.forward(X, START)
    for qnn in (stock, fast):
        qnn.set_interpret(lambda b: b % 3, 3)
    assert_same(passes(fast, X[0]), passes(stock, X[0]))
    fast.sampler = QMLSampler(shots=1)
    assert set(fast.forward(X, START).ravel()) == {0, 1}


def test_a_miswired_model_keeps_the_predictions_that_it_was_fitted_to():
    vqc = VQC(feature_map=LOAD, ansatz=TURN, pass_manager=placing(1, 0, width=2))
    expected = vqc.neural_network.forward(CORNERS, START[:2])
    assert_same([accelerate(vqc).neural_network.forward(CORNERS, START[:2])], [expected])


@pytest.mark.parametrize("primitive", [SpySampler(), ExactSpySampler(), BackendSamplerV2(backend=line(2))])
def test_another_primitive_is_refused_now_or_later(primitive):
    gradient, qnn = ParamShiftSamplerGradient(primitive), accelerate(network(SamplerQNN))
    for attempt in (
        lambda: accelerate(network(SamplerQNN, sampler=primitive)),
        lambda: accelerate(network(SamplerQNN, gradient=gradient)),
        lambda: setattr(qnn, "sampler", primitive),
        lambda: setattr(qnn, "gradient", gradient),
    ):
        with pytest.raises(ValueError, match=f"cannot stand in for {type(primitive).__name__}"):
            attempt()
    assert_same(passes(qnn, X[0]), passes(network(SamplerQNN), X[0]))


def test_what_the_user_computes_is_kept_or_refused():
    class Doubled(EstimatorQNN):
        def _forward(self, *values):
            return 2 * super()._forward(*values)

    class Steeper(EstimatorQNN):
        def _backward(self, *values):
            return None, 2 * super()._backward(*values)[1]

    for wrong, message in [(network(Doubled), "its own forward pass"), (LOAD, "not a network")]:
        with pytest.raises(TypeError, match=message):
            accelerate(wrong)
    for build in (
        lambda: network(Steeper),
        lambda: network(EstimatorQNN, gradient=SPSAEstimatorGradient(QMLEstimator(), seed=0)),
    ):
        assert_same(passes(accelerate(build()), X[0]), passes(build(), X[0]))


def test_a_circuit_beyond_the_simulator_runs_on_its_primitive_and_says_so(caplog):
    circuit = QuantumCircuit(2)
    circuit.x(1)
    circuit.reset(1)
    circuit.compose(LOAD, inplace=True)
    qnn = network(EstimatorQNN, circuit, TURN)
    expected = qnn.forward(X, START[:2])
    assert_same([accelerate(qnn).forward(X, START[:2])], [expected])
    assert "not accelerated" in caplog.text


def test_bad_input_is_named():
    qnn = accelerate(network(EstimatorQNN))
    with pytest.raises(ValueError, match=r"input\[0, 1\] is nan"):
        qnn.forward([0, np.nan], START)
    with pytest.raises(ValueError, match="weights are None"):
        qnn.backward(X, None)
    with pytest.raises(QiskitMachineLearningError, match="incorrect shape"):
        qnn.forward([0, 1, 2], START)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), dill.copy]
)
def test_a_copy_is_accelerated_and_independent(clone, no_jobs):
    qnn = accelerate(network(SamplerQNN, interpret=parity, output_shape=2))
    expected, twin = passes(qnn, X), clone(qnn)
    no_jobs()
    qnn.set_interpret()
    assert_same(passes(twin, X), expected)
    assert qnn.forward(X, START).shape == (4, 4)


def test_a_saved_model_names_nothing_internal(no_jobs):
    vqc = VQC(feature_map=LOAD, ansatz=TURN, optimizer=WSBD(maxiter=3, seed=0), initial_point=START[:2])
    no_jobs()
    expected, saved = accelerate(vqc).fit(X, THREE).predict_proba(X), dill.dumps(vqc)
    strings = [word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)]
    assert {word for word in strings if word.startswith("qiskit_wsbd")} == {"qiskit_wsbd"}
    assert_same([dill.loads(saved).predict_proba(X)], [expected])


def test_a_stored_model_opens_accelerated_and_trains_on(no_jobs):
    """The file stands for those that users hold, so it is never written again."""
    model = VQR.from_dill(str(SAVED))
    expected = network(EstimatorQNN, LOAD, TURN).forward(X, model.weights)
    no_jobs()
    assert_same([model.predict(X)], [expected])
    assert not np.allclose(model.fit(X, -REALS).predict(X), expected)
