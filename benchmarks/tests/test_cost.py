"""The cost benchmark measures what it says it does."""

import math

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from benchmarks.cost import peers
from benchmarks.cost.conditions import Setting
from benchmarks.cost.curves import Curve, new_trace
from benchmarks.cost.heron import heron, on_heron
from benchmarks.cost.tasks import DEVICE_TASKS, TASKS, energy, ising, paper_ansatz, parity
from qiskit_wsbd.circuits.pruning import effective_gates
from qiskit_wsbd.cost import Cost
from qiskit_wsbd.problems.objective import CircuitObjective


def heron_runner(problem, x):
    runner = CircuitObjective.of(problem, rng=0, shots=1).compiled.runner
    return runner, problem.model.angles(x, problem.samples[:1])


def test_quality_is_the_exact_energy_above_the_ground_state():
    task = TASKS["h2"]
    state = Statevector(task.problem.circuit.assign_parameters(task.start(3)))
    exact = state.expectation_value(task.problem.readout.operators[0]).real
    assert task.quality(task.start(3))[0] == pytest.approx(exact + 1.137306, abs=1e-6)


@pytest.mark.parametrize("name", ["deep_energy", "deep_mnist"])
def test_the_large_tasks_have_200_live_parameters(name):
    problem = TASKS[name].problem
    assert problem.model.live_links.sum() >= 200


def test_heron_runner_has_the_distribution_that_aer_samples():
    problem, shots = DEVICE_TASKS["cancer2"].problem, 400_000
    x = DEVICE_TASKS["cancer2"].start(0)
    values = dict(
        zip([*problem.model.inputs, *problem.model.weights], [*problem.features[0], *x], strict=True)
    )
    circuit = problem.circuit.assign_parameters(values)
    ideal = Statevector(circuit).probabilities()
    circuit.measure_all()
    aer = AerSimulator(
        method="density_matrix", noise_model=NoiseModel.from_backend(AerSimulator(target=heron(2)))
    )
    counts = aer.run(circuit, shots=shots, seed_simulator=0).result().get_counts()
    runner, angles = heron_runner(problem, x)
    found, classes = runner.run(angles, None).mean[0], problem.readout.table
    sampled = np.bincount(classes, [counts[f"{i:02b}"] / shots for i in range(4)])
    np.testing.assert_allclose(found, sampled, atol=0.0025)
    assert np.abs(found - np.bincount(classes, ideal)).max() > 0.005


def test_heron_runner_follows_routing_and_measurement_bases():
    problem, logical = on_heron(energy(paper_ansatz(4, 2), ising(4)))
    for x in np.random.default_rng(1).uniform(0, 6, (4, problem.size)):
        runner, angles = heron_runner(problem, x)
        ideal = Statevector(logical.circuit.assign_parameters(x)).expectation_value(ising(4)).real
        assert runner.run(angles, 10**8).mean[0, 0] == pytest.approx(ideal, abs=0.3)


def test_heron_runner_reports_the_variance_of_each_basis():
    task = DEVICE_TASKS["ising3"]
    runner, angles = heron_runner(task.problem, task.start(0))
    mean, variance = runner.by_basis(np.tile(angles, (6000, 1)), 2, np.tile([[3, 1], [1, 0]], (3000, 1)))
    np.testing.assert_allclose(variance[::2].mean(axis=0), mean[::2].var(axis=0), rtol=0.1)
    assert mean[::2].mean(axis=0).sum() == pytest.approx(runner.run(angles, None).mean[0, 0], abs=0.1)
    assert not mean[1::2, 1].any()


@pytest.mark.parametrize(("qubits", "layers"), [(4, 2), (8, 3), (10, 5)])
def test_rings_of_cz_hide_a_bit_from_the_parity_task(qubits, layers):
    model = parity(qubits, layers, "cz")[0].model
    live = [gate.slot for gate in effective_gates(model.lowered.gates, model.readout, qubits)]
    assert not np.isin(model.angles.encoded_slots, live).all()


@pytest.mark.parametrize(
    ("method", "rows"),
    [
        (peers.peer(peers.adam, rate=0.1, shots=100), 49),
        (peers.peer(peers.spsa, rate=0.1, resamplings=3, shots=100), 2),
        (peers.peer(peers.one_job_spsa, rate=0.1, reach=0.2, resamplings=3, shots=100), 6),
        (peers.peer(peers.nft, reset=32, shots=100), 1),
    ],
)
def test_peers_descend_within_their_budget_at_the_stated_rows_a_job(method, rows):
    setting = Setting(TASKS["ising4"], "free")
    points, work = method(setting, 0, 300).answers()
    jobs, circuits, shots = work[-1]
    assert (circuits, shots) == (2 * rows * jobs, 200 * rows * jobs)
    assert 290 < 2 * jobs + 0.00035 * shots <= 300
    assert setting.task.quality(points[-1]) < setting.task.quality(points[0]) / 2


def test_a_point_counts_only_once_it_is_paid_for():
    trace = new_trace(Setting(TASKS["maxcut"], "free"), 0, 600)
    for value, seconds in ((1, 290.0), (2, 300.0), (3, 300.1)):
        trace.add(np.full(6, value), Cost(qpu_seconds=seconds))
    answers = dict(zip(trace.costs.round(), trace.answers()[0][:, 0], strict=True))
    assert [answers[cost] for cost in (212, 300, 424, 600)] == [TASKS["maxcut"].start(0)[0], 2, 3, 3]


def test_cost_to_a_target_is_exact_on_a_power_law():
    costs = 2.0 ** np.arange(8)
    curve = Curve(costs, np.outer([0.5, 1, 2], 1 / costs), np.zeros((3, 8)), np.zeros(8))
    assert [curve.cost_to(0.1, quartile) for quartile in range(3)] == pytest.approx([5, 10, 20])
    assert (curve.cost_to(7), curve.cost_to(1e-3)) == (1, math.inf)
