"""For every rule: a request costs its price, and its answer scatters as much as its variances say."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.primitives import BackendEstimatorV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator

from qiskit_wsbd import Budget, Prices
from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.cost import BudgetExhausted
from qiskit_wsbd.problems.base import Request
from qiskit_wsbd.problems.black_box import BlackBox, BlackBoxObjective
from qiskit_wsbd.problems.losses import CrossEntropy, Squared
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.shifts import ForwardDifference, ParameterShift, Points, parabola, sinusoid
from qiskit_wsbd.runners.metering import Meter
from tests.problems.asking import problem_with
from tests.spies import ExactSpySampler, SpyEstimator, SpySampler, counts

X, ACTIVE, SHOTS = np.array([0.7, -0.4, 1.1, 0.5]), np.array([0, 2, 3]), 400
RULES = {
    "points": Points(np.array([[0.0, 0.0, 0.0], [0.3, -0.5, 0.2]])),
    "gradient": ParameterShift(curvature=False),
    "curvature": ParameterShift(light_cones=False),
    "light cones": ParameterShift(),
    "forward": ForwardDifference(),
    "sinusoid": sinusoid(np.ones(3), np.full(3, 1.2)),
    "one-sided": sinusoid(np.ones(3), np.full(3, 1.2), np.array([[1.0, -1.0, 1.0]])),
    "parabola": parabola(X, ACTIVE, np.full(3, 0.4), None),
}
rules = pytest.mark.parametrize("rule", RULES)


def problem(kind, primitive=None):
    """Three qubits, whose first weight is shared by two gates and whose last is scaled."""
    w, x, circuit = ParameterVector("w", 4), ParameterVector("x", 1), QuantumCircuit(3)
    circuit.ry(0.9 if kind in ("energy", "diagonal") else x[0], range(3))
    circuit.ry(w[0], 0)
    circuit.rx(w[0], 1)
    circuit.cx(0, 1)
    circuit.ry(w[1], 1)
    circuit.ry(w[2], 0)
    circuit.ry(2 * w[3], 2)
    data = {"inputs": list(x), "features": np.array([[0.3], [0.9], [1.4]])}
    fields = {
        "energy": {"readout": Observables([SparsePauliOp(["IZZ", "ZZI", "IIX", "XII"], [1, 0.5, -1, 2])])},
        "diagonal": {"readout": Observables([SparsePauliOp(["IZZ", "ZII", "IIZ", "III"], [1, 0.5, -1, 3])])},
        "regression": data
        | {
            "readout": Observables([SparsePauliOp(["ZIZ", "IXI"], [0.6, 0.4])]),
            "targets": np.array([[2.0], [-2.0], [1.5]]),
            "loss": Squared(),
        },
        "classifier": data
        | {
            "readout": Classes(range(3), lambda outcome: outcome.bit_count() % 2, 2),
            "targets": np.eye(2)[[0, 1, 1]],
            "loss": CrossEntropy(),
        },
    }[kind]
    return problem_with(circuit=circuit, weights=list(w), primitive=primitive, **fields)


class CountingBackend(AerSimulator):
    circuits = shots = 0

    def run(self, circuits, **options):
        self.circuits += len(circuits)
        self.shots += len(circuits) * options["shots"]
        return super().run(circuits, **options)


SPIES = {
    "exact estimator": ("energy", SpyEstimator),
    "noisy estimator": ("regression", lambda: SpyEstimator(default_precision=0.05, seed=0)),
    "exact sampler": ("classifier", ExactSpySampler),
    "sampler": ("classifier", lambda: SpySampler(default_shots=300, seed=0)),
    "sampled energy": ("diagonal", lambda: SpySampler(default_shots=300, seed=0)),
}


@rules
@pytest.mark.parametrize("spy", SPIES)
def test_the_price_is_what_a_spy_counts(spy, rule):
    kind, make = SPIES[spy]
    primitive, prices = make(), Prices(job=3.0, circuit=0.25, shot=0.001)
    objective = CircuitObjective.of(problem(kind, primitive), rng=0, simulator=False, prices=prices)
    plain = Request(X, ACTIVE, RULES[rule])
    batch = np.array([2, 0]) if objective.info.samples > 1 else None
    # Only a gradient with its curvature repeats the unshifted point.
    repeats = 1 if rule == "gradient" else 3
    for request in (plain, replace(plain, batch=batch, shots=270, repeats=repeats)):
        primitive.jobs.clear()
        price, before = objective.price(request), objective.meter.spent
        objective.measure(request)
        assert counts(price) == primitive.counted() == counts(objective.meter.spent - before)
        assert price.qpu_seconds == pytest.approx(np.dot(primitive.counted(), [3.0, 0.25, 0.001]))


@rules
def test_the_price_of_extra_copies_of_a_basis_is_what_a_backend_runs(rule):
    backend = CountingBackend()
    estimator = BackendEstimatorV2(backend=backend)
    objective = CircuitObjective.of(problem("energy", estimator), rng=0, shots=SHOTS)
    request = Request(X, ACTIVE, RULES[rule], copies=np.array([[1, 3]]))
    price = objective.price(request)
    objective.measure(request)
    assert (price.jobs, price.circuits, price.shots) == (1, backend.circuits, backend.shots)
    assert price.shots == 2 * objective.price(replace(request, copies=None)).shots


@rules
@pytest.mark.parametrize(("kind", "spy"), [("energy", SpyEstimator), ("classifier", SpySampler)])
def test_the_built_in_simulator_is_charged_what_a_primitive_is_sent(kind, spy, rule):
    request, primitive = Request(X, ACTIVE, RULES[rule]), spy()
    CircuitObjective.of(problem(kind, primitive), rng=0, simulator=False, shots=SHOTS).measure(request)
    built_in = CircuitObjective.of(problem(kind), rng=0, shots=SHOTS)
    built_in.measure(request)
    assert built_in.info.capabilities.built_in
    assert counts(built_in.meter.spent) == primitive.counted()


@rules
def test_the_price_of_a_black_box_is_its_evaluations(rule):
    seen = []

    def evaluate(points):
        seen.extend(points)
        return np.cos(points).sum(axis=1)

    objective = BlackBoxObjective(BlackBox(evaluate=evaluate, size=4, noisy=False), Meter(), X, None)
    request = Request(X, ACTIVE, RULES[rule], repeats=2)
    objective.measure(request)
    assert objective.price(request).circuits == len(seen) == objective.meter.spent.circuits


@rules
def test_a_request_beyond_the_budget_sends_nothing(rule):
    spy, request = SpyEstimator(), Request(X, ACTIVE, RULES[rule])
    circuits = CircuitObjective.of(problem("energy", spy), simulator=False).price(request).circuits
    meter = Meter(Budget(circuits=circuits - 1))
    with pytest.raises(BudgetExhausted):
        CircuitObjective.of(problem("energy", spy), meter, simulator=False).measure(request)
    assert spy.counted() == counts(meter.spent) == (0, 0, 0)


def assert_variances_match_the_spread(objective, request, draws, values=("losses", "gradient")):
    answers = [objective.measure(request) for _ in range(draws)]
    # A sample variance of Gaussian draws has the relative standard error √(2/draws). Allow four of those.
    tolerance = 4 * np.sqrt(2 / draws)
    for value in values[:1] if isinstance(request.rule, Points) else values:
        variance = "loss_variance" if value == "losses" else f"{value}_variance"
        spread = np.var([getattr(answer, value) for answer in answers], axis=0, ddof=1)
        claimed = np.mean([getattr(answer, variance) for answer in answers], axis=0)
        np.testing.assert_allclose(claimed, spread, rtol=tolerance, err_msg=variance)


@rules
@pytest.mark.parametrize("kind", ["energy", "regression", "classifier"])
def test_variances_match_the_spread_of_sampled_shots(kind, rule):
    objective = CircuitObjective.of(problem(kind), rng=0, shots=SHOTS)
    assert_variances_match_the_spread(objective, Request(X, ACTIVE, RULES[rule]), 800)


@rules
@pytest.mark.parametrize("kind", ["energy", "regression"])
def test_variances_match_the_spread_of_gaussian_noise(kind, rule):
    objective = CircuitObjective.of(problem(kind, StatevectorEstimator(default_precision=0.02)), rng=0)
    assert objective.info.capabilities.noise == "gaussian"
    assert_variances_match_the_spread(objective, Request(X, ACTIVE, RULES[rule]), 800)


@rules
@pytest.mark.parametrize(
    "effort", [{"repeats": 4}, {"copies": np.array([[1, 5]])}], ids=["repeats", "copies"]
)
def test_variances_match_the_spread_with_unequal_shots(effort, rule):
    objective = CircuitObjective.of(problem("energy"), rng=0, shots=SHOTS)
    assert_variances_match_the_spread(objective, Request(X, ACTIVE, RULES[rule], **effort), 800)


@pytest.mark.parametrize("kind", ["diagonal", "classifier"])
def test_variances_match_the_spread_of_a_samplers_counts(kind):
    sampler = StatevectorSampler(default_shots=100, seed=np.random.default_rng(0))
    objective = CircuitObjective.of(problem(kind, sampler), rng=0, simulator=False)
    request = Request(X, np.array([2]), RULES["curvature"], np.arange(1))
    assert_variances_match_the_spread(objective, request, 200)


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize(
    ("rule", "active"),
    [
        ("sinusoid", ACTIVE),
        ("parabola", ACTIVE),
        ("curvature", ACTIVE[1:]),
        ("curvature", ACTIVE),
    ],
)
def test_the_variance_of_an_energys_curvature_matches_its_spread(rule, active, repeats):
    objective = CircuitObjective.of(problem("energy"), rng=0, shots=SHOTS)
    request = Request(X, active, RULES[rule], repeats=repeats)
    assert_variances_match_the_spread(objective, request, 1500, ["curvature"])


APART = pytest.mark.xfail(
    strict=True, reason="Light cones add up their parts' variances, without covariances"
)


@pytest.mark.parametrize(
    ("kind", "value"), [pytest.param("diagonal", "losses", marks=APART), ("energy", "curvature")]
)
def test_variances_within_light_cones_allow_for_shared_shots(kind, value):
    objective = CircuitObjective.of(problem(kind), rng=0, shots=SHOTS)
    assert_variances_match_the_spread(objective, Request(X, ACTIVE[1:], ParameterShift()), 800, [value])


@rules
def test_exact_values_have_no_variance(rule):
    found = CircuitObjective.of(problem("energy")).measure(Request(X, ACTIVE, RULES[rule]))
    assert not any(map(np.any, (found.loss_variance, found.gradient_variance, found.curvature_variance)))
