"""The best outcome ever sampled, on the built-in simulator and through a Sampler."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import qaoa_ansatz, real_amplitudes
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning.primitives import QMLSampler
from scipy import stats

from qiskit_wsbd.circuits.colouring import light_cones
from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.runners.dry_run import dry_runner
from qiskit_wsbd.simulator import threads
from tests.runners.cases import random_rows, runner_for

routes = pytest.mark.parametrize("built_in", [True, False], ids=["built-in", "sampler"])


def sampler_runner(readout, circuit, built_in, **options):
    return runner_for(StatevectorSampler(), readout, circuit, simulator=built_in, **options)


def ising(width):
    fields = np.random.default_rng(0).normal(size=(2, width))
    terms = [("ZZ", [q, q + 1], fields[0, q]) for q in range(width - 1)]
    terms += [("Z", [q], fields[1, q]) for q in range(width)]
    return SparsePauliOp.from_sparse_list([*terms, ("", [], 5)], width)


@routes
@pytest.mark.parametrize("way", ["plain", "late", "pieces", "executor", "cones", "qaoa"])
def test_enough_shots_find_the_ground_state(monkeypatch, built_in, way):
    operator = ising(5)
    circuit = qaoa_ansatz(operator) if way == "qaoa" else real_amplitudes(5, "pairwise", reps=1)
    readout = read = Observables([operator])
    if way == "cones":
        read = light_cones(lower(circuit, circuit.parameters), readout, np.arange(10)).parts
    if way == "pieces":
        monkeypatch.setattr(threads, "_PIECE_WORK", 10)
    best = None if way == "late" else readout.keep_best()
    with ThreadPoolExecutor(2) as pool:
        runner = sampler_runner(read, circuit, built_in, executor=pool if way == "executor" else None)
        best = best or readout.keep_best()
        assert best.state is None
        runner.shifted(random_rows(runner, 4), np.arange(2), 200)
    diagonal = operator.to_matrix().diagonal().real
    assert (best.state, best.value) == (diagonal.argmin(), pytest.approx(diagonal.min()))
    assert best.probability * 200 == pytest.approx(round(best.probability * 200))


@routes
def test_an_outcome_is_drawn_over_all_qubits_even_where_the_operator_cannot_tell(built_in):
    circuit, w = QuantumCircuit(5), ParameterVector("w", 3)
    circuit.ry(w[0], 1)
    circuit.ry(w[1], 4)  # outside the light cone
    circuit.rxx(w[2], 1, 2)  # commutes with the operator
    readout, row = Observables([SparsePauliOp("IIZZI")]), [1.0, 2.0, 1.3]
    runner, counts = sampler_runner(readout, circuit, built_in), np.zeros(32)
    for _ in range(300):
        best = readout.keep_best()
        value = runner.run(np.array([row]), 1).mean.item()
        assert (best.value, best.probability) == (value, 1)
        assert value == (-1) ** (best.state & 0b110).bit_count()
        counts[best.state] += 1
    expected = 300 * Statevector(circuit.assign_parameters(row)).probabilities()
    possible = expected > 1e-9
    assert not counts[~possible].any()
    assert stats.chisquare(counts[possible], expected[possible]).pvalue > 1e-3


@routes
def test_the_probability_is_the_highest_frequency_and_a_worse_job_changes_nothing(built_in):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("w"), 0)
    readout = Observables([SparsePauliOp("Z")])
    best, runner = readout.keep_best(), sampler_runner(readout, circuit, built_in)
    runner.run(np.array([[1e-4]]), 50)
    assert (best.state, best.value) == (0, 1)  # |1⟩ has an amplitude, but was not drawn
    means = runner.run(np.array([[1.0], [2.0], [0.5]]), 50).mean
    runner.run(np.zeros((1, 1)), 50)
    assert (best.state, best.value, best.probability) == (1, -1, pytest.approx((1 - means.min()) / 2))


def test_nothing_is_recorded_unless_shots_are_really_drawn():
    readout = Observables([ising(3)])
    best = readout.keep_best()
    for runner, shots in (
        (runner_for(None, readout, simulator=True), None),
        (runner_for(StatevectorEstimator(default_precision=0.1), readout, simulator=True), 100),
        (runner_for(QMLSampler(), readout), None),
        (dry_runner(runner_for(StatevectorSampler(), readout)), 100),
    ):
        runner.run(random_rows(runner), shots)
    assert best.state is None


@pytest.mark.parametrize("labels", [["ZX"], ["ZZ", "IZ"]])
def test_only_one_diagonal_operator_has_a_best_outcome(labels):
    with pytest.raises(ValueError, match="one operator of I and Z"):
        Observables([SparsePauliOp(label) for label in labels]).keep_best()
