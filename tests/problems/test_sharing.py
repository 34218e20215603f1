"""Shifts that reach no common term share a circuit."""

from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import n_local, qaoa_ansatz, real_amplitudes
from qiskit.primitives import BackendEstimatorV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2
from qiskit_algorithms import SamplingVQE
from qiskit_algorithms.optimizers import GradientDescent
from qiskit_ibm_runtime import EstimatorV2 as RuntimeEstimator

from qiskit_wsbd import WSBD, Budget, Energy, Layerwise, Prices
from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.problems.base import Request
from qiskit_wsbd.problems.losses import Squared
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.problems.shifts import ForwardDifference, ParameterShift, sinusoid
from tests.spies import ExactSpySampler, SpyEstimator, SpySampler, counts

GRADIENT = ParameterShift(curvature=False)
# A ZZ term of a one-layer chain reaches 2 + 4 rotations. So six colours, shifted both ways, in two bases.
CHAIN_CIRCUITS = 2 * (2 * 6 + 1)


def ising(edges, field=1.0):
    n = max(map(max, edges)) + 1
    terms = [("ZZ", edge, -1) for edge in edges] + [("X", [q], -field) for q in range(n) if field]
    return SparsePauliOp.from_sparse_list([*terms, ("", [], 0.5)], n)


def line(n):
    return [(q, q + 1) for q in range(n - 1)]


def chain(n, reps=1):
    return n_local(n, "ry", "cz", "linear", reps=reps)


def start(size, seed=0):
    return np.random.default_rng(seed).uniform(-3, 3, size)


def full(objective, rule=GRADIENT, x=None):
    return Request(start(objective.size) if x is None else x, np.arange(objective.size), rule)


def shift_rule(ansatz, operator, x):
    """Plain parameter shift on Qiskit's own statevector: the first and second derivatives."""

    def energy(point):
        return Statevector(ansatz.assign_parameters(point)).expectation_value(operator).real

    up, down = (np.array([energy(x + sign * np.pi / 2 * e) for e in np.eye(len(x))]) for sign in (1, -1))
    return (up - down) / 2, (up + down) / 2 - energy(x)


@pytest.mark.parametrize("entangler", ["cz", "cx"])
@pytest.mark.parametrize("reps", [1, 2])
def test_a_gradient_takes_as_many_circuits_at_100_qubits_as_at_20(reps, entangler):
    circuits = []
    for n in (20, 50, 100):
        energy = Energy(n_local(n, "ry", entangler, "pairwise", reps=reps), ising(line(n)), EstimatorV2())
        objective = CircuitObjective.of(energy.problem)
        circuits.append(objective.price(full(objective)).circuits)
    assert circuits[0] == circuits[1] == circuits[2] <= 2 * (2 * 18 + 1)


def test_nor_do_they_grow_on_a_heavy_hex_lattice():
    circuits = []
    for distance in (3, 5, 7):
        edges = list(CouplingMap.from_heavy_hex(distance, bidirectional=False))
        operator = ising(edges)
        energy = Energy(n_local(operator.num_qubits, "ry", "cz", edges, reps=1), operator, EstimatorV2())
        objective = CircuitObjective.of(energy.problem)
        circuits.append(objective.price(full(objective)).circuits)
    assert circuits[0] == circuits[1] == circuits[2]


@pytest.mark.parametrize("rule", [GRADIENT, ParameterShift(), ForwardDifference(), "stencil"])
@pytest.mark.parametrize("built_in", [True, False])
def test_shared_shifts_equal_plain_ones_and_cost_what_a_spy_counts(rule, built_in):
    ansatz, operator, spy = chain(10), ising(line(10)), SpyEstimator()
    rule = sinusoid(np.ones(20), np.full(20, 0.7)) if rule == "stencil" else rule
    objective = CircuitObjective.of(Energy(ansatz, operator, None if built_in else spy).problem)
    found = objective.measure(request := full(objective, rule))
    first, second = shift_rule(ansatz, operator, request.x)
    assert found.gradient == pytest.approx(first, abs=1e-6 if rule is not GRADIENT else 1e-12)
    assert found.curvature is None or found.curvature == pytest.approx(second)
    assert objective.meter.spent.circuits == objective.price(request).circuits <= CHAIN_CIRCUITS
    assert built_in or spy.counted() == counts(objective.meter.spent)


def test_a_transpiled_100_qubit_gradient_on_aer_equals_plain_parameter_shift():
    backend = GenericBackendV2(100, ["cz", "sx", "x", "rz"], coupling_map=CouplingMap.from_line(100), seed=0)
    manager = generate_preset_pass_manager(1, backend, seed_transpiler=0)
    estimator = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
    problem = Energy(chain(100), ising(line(100)), estimator, pass_manager=manager).problem
    shared, plain = CircuitObjective.of(problem), CircuitObjective.of(problem, prune=False)
    found, some = shared.measure(full(shared)), np.array([0, 57, 150, 199])
    expected = plain.measure(replace(full(plain), active=some))
    assert found.gradient[some] == pytest.approx(expected.gradient, abs=1e-7)
    assert found.loss == pytest.approx(expected.loss, abs=1e-7)
    assert shared.meter.spent.circuits == CHAIN_CIRCUITS


def test_the_gates_of_qaoa_share_circuits_too():
    operator = ising(line(12), field=0)
    ansatz, x, spy = qaoa_ansatz(operator), np.array([0.4, 0.9]), ExactSpySampler()
    model = Model(ansatz, list(ansatz.parameters), Observables([operator]))
    shared = CircuitObjective.of(CircuitProblem(model), primitive=spy)
    plain = CircuitObjective.of(CircuitProblem(model), prune=False)
    found, expected = (objective.measure(full(objective, x=x)) for objective in (shared, plain))
    assert found.gradient == pytest.approx(expected.gradient)
    assert spy.counted()[1] == shared.meter.spent.circuits == 2 * 5 + 1 < plain.meter.spent.circuits / 4


@pytest.mark.parametrize("rule", [GRADIENT, ParameterShift()])
def test_several_outputs_over_a_data_set(rule):
    n, spy, rng = 10, SpyEstimator(), np.random.default_rng(0)
    inputs, circuit = ParameterVector("x", n), QuantumCircuit(n)
    for qubit in range(n):
        circuit.rx(inputs[qubit], qubit)
    ansatz = chain(n)
    operators = [ising([(0, 1), (8, 9)], 0), SparsePauliOp("X" + "I" * 9), ising(line(n))]
    model = Model(circuit.compose(ansatz), list(ansatz.parameters), Observables(operators), list(inputs))
    problem = CircuitProblem(model, rng.random((2, n)), rng.random((2, 3)), Squared())
    shared, plain = CircuitObjective.of(problem, primitive=spy), CircuitObjective.of(problem, prune=False)
    found, expected = (objective.measure(full(objective, rule)) for objective in (shared, plain))
    assert found.gradient == pytest.approx(expected.gradient)
    assert found.loss == pytest.approx(expected.loss)
    assert spy.counted() == counts(shared.meter.spent)
    assert shared.meter.spent.circuits < plain.meter.spent.circuits / 3
    plan = model.angles.plan(np.arange(20), model.live_links)
    by_inputs = [
        objective.compiled.vjp(start(20), problem.samples, np.cos, plan, None, by_inputs=True)[2]
        for objective in (shared, plain)
    ]
    assert by_inputs[0] == pytest.approx(by_inputs[1])


def test_under_shots_it_is_unbiased_and_has_the_noise_of_its_own_terms_alone():
    ansatz, operator = chain(10), ising(line(10))
    problem = Energy(ansatz, operator, shots=64).problem
    shared, plain = CircuitObjective.of(problem, rng=0), CircuitObjective.of(problem, rng=0, prune=False)
    found, loud = (np.array([o.measure(full(o)).gradient for _ in range(200)]) for o in (shared, plain))
    assert found.mean(axis=0) == pytest.approx(shift_rule(ansatz, operator, start(20))[0], abs=0.05)
    assert found.var(axis=0).mean() < 0.4 * loud.var(axis=0).mean()
    assert shared.measure(full(shared)).gradient_variance.mean() == pytest.approx(
        found.var(axis=0).mean(), 0.3
    )


def test_an_estimators_precision_still_holds_for_the_whole_observable():
    problem = Energy(chain(10), ising(line(10)), EstimatorV2(options={"default_precision": 0.1})).problem
    objective = CircuitObjective.of(problem, rng=0)
    found = objective.measure(full(objective, ParameterShift()))
    assert found.loss_variance == pytest.approx([0.01])
    assert found.gradient == pytest.approx(shift_rule(chain(10), ising(line(10)), start(20))[0], abs=0.15)


def test_freezing_draws_whole_colours_and_the_paper_keeps_its_counts():
    energy = Energy(chain(12), ising(line(12)))
    options = {"maxiter": 6, "window": 1, "freeze_fraction": 0.6, "seed": 0}
    ours = WSBD(GradientDescent(learning_rate=0.1), **options).minimize(energy, start(24))
    paper = WSBD.paper(**options).minimize(energy, start(24))
    steps = [np.diff([0] + [record.cost.circuits for record in fit.history]) for fit in (ours, paper)]
    assert steps[0].tolist() == [CHAIN_CIRCUITS] + [2 * (2 * 3 + 1)] * 5
    assert steps[1].tolist() == [2 * (2 * 24 + 1)] + [2 * (2 * 10 + 1)] * 5


def test_the_default_trains_through_a_backends_estimator():
    estimator = BackendEstimatorV2(backend=AerSimulator(seed_simulator=0), options={"default_precision": 0.1})
    ansatz, operator, x0 = chain(10), ising(line(10)), start(20)
    result = WSBD(maxiter=8, seed=0).minimize(Energy(ansatz, operator, estimator), x0)
    exact = Energy(ansatz, operator)
    assert exact(result.x) < exact(x0) - 5


def test_the_default_trains_through_a_sampler_and_keeps_the_best_outcome():
    spy, ansatz = SpySampler(default_shots=64, seed=0), real_amplitudes(12, "pairwise", reps=1)
    optimizer = WSBD(budget=Budget(qpu_seconds=30), seed=0)
    result = SamplingVQE(spy, ansatz, optimizer, initial_point=start(24)).compute_minimum_eigenvalue(
        ising(line(12), field=0)
    )
    assert result.best_measurement["value"].real <= -8.5
    assert spy.counted() == counts(result.optimizer_result.cost)
    assert spy.jobs[0].pubs[0].parameter_values.size == 2 * (2 + 6) + 1


@pytest.mark.parametrize("estimator", [None, EstimatorV2()], ids=["built-in", "Aer"])
def test_layerwise_shares_circuits_in_every_stage(estimator):
    energy = Energy(chain(10), ising(line(10)), estimator)
    result = Layerwise(seed=0, maxiter=5, epochs=5).minimize(energy, start(20))
    assert result.fun < -8
    assert np.diff([record.cost.circuits for record in result.history]).max() <= CHAIN_CIRCUITS


def test_the_default_gains_as_much_a_qubit_at_100_qubits_as_at_20():
    def reached(n, seed):
        ansatz, operator = chain(n), ising(line(n))
        optimizer = WSBD(budget=Budget(qpu_seconds=40), shots=1000, prices=Prices(min_shots=64), seed=seed)
        exact = Energy(ansatz, operator)
        return exact(optimizer.minimize(exact, start(2 * n, seed)).x) / n

    narrow, wide = (np.mean([reached(n, seed) for seed in range(3)]) for n in (20, 100))
    assert wide < narrow + 0.02 < -1.05


def test_a_wide_fit_resumes_bit_for_bit(tmp_path):
    energy, options = Energy(chain(30), ising(line(30)), shots=200), {"seed": 0, "freeze_fraction": 0.5}
    whole = WSBD(maxiter=8, **options).minimize(energy, start(60))
    for steps in (4, 8):
        resumed = WSBD(maxiter=steps, checkpoint=tmp_path / "fit.npz", **options).minimize(energy, start(60))
    assert resumed.x.tolist() == whole.x.tolist()


def test_a_dry_run_prices_the_bases_of_the_parts_that_are_sent():
    backend = GenericBackendV2(12, ["cz", "sx", "x", "rz"], coupling_map=CouplingMap.from_line(12), seed=0)
    manager = generate_preset_pass_manager(1, backend, seed_transpiler=0)
    energy = Energy(chain(12), ising(line(12)), RuntimeEstimator(backend), pass_manager=manager)
    objective = CircuitObjective.of(energy.problem)
    estimate = WSBD(GradientDescent(), maxiter=1).estimate(energy)
    assert estimate.first_step.circuits == objective.price(full(objective)).circuits == CHAIN_CIRCUITS
