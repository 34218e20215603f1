"""A problem is known by all that defines it, at any width, and by nothing that a transpiler chooses."""

import json

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, qaoa_ansatz, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_algorithms import QAOA, VQE
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkRegressor
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_wsbd import WSBD, Energy, Layerwise, Move
from qiskit_wsbd.adapters import problem_of
from qiskit_wsbd.problems.black_box import BlackBox
from qiskit_wsbd.simulator import is_small
from qiskit_wsbd.training.checkpoint import fingerprint
from qiskit_wsbd.training.checkpoint.fingerprint import describe_problem, differences
from tests.spies import SpyEstimator, SpySampler

WIDE = 14


@pytest.fixture(autouse=True)
def without_light_cones(monkeypatch):
    """These circuits stand for those that are too large to simulate."""
    monkeypatch.setattr(fingerprint, "is_quick", is_small)


def chain(couplings, letters="ZZ"):
    terms = [(letters, [i, i + 1], j) for i, j in enumerate(couplings)]
    return SparsePauliOp.from_sparse_list(terms, len(couplings) + 1)


def transpiler(seed, level=1, entangler="cz"):
    """Each seed gives another layout, and so other routing."""
    return generate_preset_pass_manager(
        level,
        basis_gates=["rz", "sx", "x", entangler],
        coupling_map=CouplingMap.from_grid(4, 5),
        initial_layout=np.random.default_rng(seed).permutation(20)[:WIDE].tolist(),
        seed_transpiler=seed,
    )


def changed(a, b):
    saved = json.loads(json.dumps(describe_problem(a), allow_nan=False))
    return differences(saved, describe_problem(b))


def energy(ansatz, hamiltonian, pass_manager=None):
    return Energy(ansatz, hamiltonian, pass_manager=pass_manager).problem


def tilted(angle):
    circuit = QuantumCircuit(WIDE)
    circuit.ry(angle, [0, 5])
    circuit.t(3)
    return circuit.compose(efficient_su2(WIDE, reps=1))


def layered(gates=("ry", "rz"), factor=1, reach=1, width=WIDE):
    circuit, weights = QuantumCircuit(width), ParameterVector("w", 2 * width)
    for gate in gates:
        for qubit in range(width):
            getattr(circuit, gate)(factor * weights[qubit + width * (gate == "rz")], qubit)
    circuit.cx(0, reach)
    return circuit


ISING = chain(np.linspace(1, 2, WIDE - 1))
MIXED = ISING + chain([0.5] * (WIDE - 1), "XY")
ANSATZE = {
    "circular": lambda: efficient_su2(WIDE, entanglement="circular", reps=2),
    "qaoa": lambda: qaoa_ansatz(ISING, reps=2),
    "not Clifford": lambda: tilted(0.3),
}


@pytest.mark.parametrize("ansatz", ANSATZE)
@pytest.mark.parametrize(("level", "entangler"), [(0, "cx"), (1, "cz"), (2, "ecr"), (3, "cz")])
def test_layout_routing_and_resynthesis_do_not_count(ansatz, level, entangler):
    circuit = ANSATZE[ansatz]()
    routed = energy(circuit, MIXED, transpiler(1, level, entangler))
    assert None not in describe_problem(routed)["circuit's structure"]["values"]
    assert changed(routed, energy(circuit, MIXED, transpiler(2, level, entangler))) == []
    assert changed(routed, energy(circuit, MIXED)) == []


@pytest.mark.parametrize("transpiled", [False, True])
@pytest.mark.parametrize(
    ("ansatz", "hamiltonian", "named"),
    [
        (layered(("rx", "rz")), MIXED, "circuit's structure"),
        (layered(("rz", "ry")), MIXED, "circuit's structure"),
        (layered(reach=2), MIXED, "circuit's structure"),
        (layered(factor=1.01), MIXED, "circuit's structure"),
        (layered(), chain(np.linspace(2, 1, WIDE - 1)) + chain([0.5] * (WIDE - 1), "XY"), "readout"),
        (layered(), ISING + chain([0.5] * (WIDE - 1), "YX"), "readout"),
        (layered(), MIXED + 1e-3 * SparsePauliOp("I" * WIDE), "observables' constants"),
    ],
)
def test_wide_problems_are_told_apart(ansatz, hamiltonian, named, transpiled):
    first, second = (transpiler(1), transpiler(2)) if transpiled else (None, None)
    assert changed(energy(layered(), MIXED, first), energy(ansatz, hamiltonian, second)) == [named]


def test_light_cones_tell_wide_circuits_apart_by_their_outputs(monkeypatch):
    monkeypatch.undo()
    routed = energy(layered(), MIXED, transpiler(1, 3))
    assert changed(routed, energy(layered(), MIXED, transpiler(2, 2, "ecr"))) == []
    for other in layered(reach=2), layered(factor=1.01):
        assert changed(routed, energy(other, MIXED)) == ["circuit's outputs"]


def test_a_fixed_angle_counts_in_a_wide_transpiled_circuit():
    assert changed(*(energy(tilted(angle), MIXED, transpiler(1)) for angle in (0.3, 0.31)))


def test_what_follows_a_reset_is_compared_gate_by_gate():
    def problem(**change):
        circuit = QuantumCircuit(30)
        circuit.h(0)
        circuit.reset(0)
        return energy(circuit.compose(layered(width=30, **change)), SparsePauliOp("Z" * 30))

    assert changed(problem(), problem()) == []
    for change in ({"gates": ("rx", "rz")}, {"reach": 2}, {"factor": 2}):
        assert changed(problem(), problem(**change)) == ["circuit's gates"]


@pytest.mark.parametrize("width", [3, WIDE])
def test_a_small_term_beside_a_large_constant_counts(width):
    def problem(couplings):
        return energy(real_amplitudes(width), 1e9 * SparsePauliOp("I" * width) + chain(couplings))

    couplings = np.linspace(1e-3, 2e-3, width - 1)
    assert changed(problem(couplings), problem(couplings * (1 + 1e-12))) == []
    assert changed(problem(couplings), problem(couplings[::-1]))
    assert changed(problem(couplings), problem(couplings * 1.001))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("host", ["VQE", "VQC", "regressor"])
def test_a_host_that_transpiles_may_choose_another_layout(host):
    X = np.random.default_rng(0).uniform(0, 1, (4, WIDE))

    def problem(seed, entanglement="linear", bit=0):
        ansatz, pass_manager = real_amplitudes(WIDE, entanglement=entanglement, reps=1), transpiler(seed, 2)
        if host == "VQE":
            solver = VQE(SpyEstimator(), ansatz, WSBD(), transpiler=pass_manager)
            return problem_of(solver, ISING + SparsePauliOp.from_sparse_list([("Z", [bit], 1)], WIDE))
        if host == "VQC":
            options = {"interpret": lambda outcome: outcome >> bit & 1, "output_shape": 2}
            features = zz_feature_map(WIDE, reps=1, entanglement="circular")
            model = VQC(
                feature_map=features,
                ansatz=ansatz,
                sampler=SpySampler(),
                pass_manager=pass_manager,
                **options,
            )
            return problem_of(model, X, np.arange(4) % 2)
        features = z_feature_map(WIDE)
        network = EstimatorQNN(
            circuit=features.compose(ansatz),
            observables=SparsePauliOp.from_sparse_list([("Z", [bit], 1)], WIDE).apply_layout(
                pass_manager.run(features.compose(ansatz)).layout
            ),
            input_params=features.parameters,
            weight_params=ansatz.parameters,
            estimator=SpyEstimator(),
            pass_manager=pass_manager,
        )
        return problem_of(NeuralNetworkRegressor(network), X, X[:, 0])

    assert changed(problem(1), problem(2)) == []
    assert changed(problem(1), problem(2, entanglement="circular")) == ["circuit's structure"]
    assert changed(problem(1), problem(2, bit=1)) == ["readout"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("operator", "share"), [(chain([1, -1]), 0.5), (chain([1, 1]), 0.45)])
def test_cvar_is_known_by_its_operator_and_its_share(tmp_path, operator, share):
    def solve(operator, share):
        optimizer = WSBD(maxiter=2, checkpoint=tmp_path / "fit.npz")
        solver = QAOA(
            StatevectorSampler(default_shots=32), optimizer, aggregation=share, initial_point=np.ones(2)
        )
        return solver.compute_minimum_eigenvalue(operator).optimal_point

    np.testing.assert_array_equal(solve(chain([1, 1]), 0.5), solve(chain([1, 1]), 0.5))
    with pytest.raises(ValueError, match="another problem"):
        solve(operator, share)


def test_a_function_on_a_device_is_known_by_the_operators_that_it_holds():
    def problem(hamiltonian, seed):
        circuit = transpiler(seed).run(layered())
        operator, estimator = hamiltonian.apply_layout(circuit.layout), SpyEstimator()
        return BlackBox(evaluate=lambda x: estimator.run([(circuit, operator, x)]), size=2, billed=True)

    assert changed(problem(ISING, 1), problem(ISING, 2)) == []
    assert changed(problem(ISING, 1), problem(MIXED, 1)) == ["function's operators"]


@pytest.mark.parametrize("noise", [0, 0.02])
def test_functions_that_agree_at_the_start_are_told_apart(tmp_path, noise):
    rng = np.random.default_rng(0)

    def train(center):
        def function(x):
            return np.cos(center) - np.cos(x - center).mean() + noise * rng.normal()

        return WSBD(seed=0, checkpoint=tmp_path / "fit.npz").minimize(function, np.zeros(2))

    assert len({train(1.0).fun for _ in range(20)}) == 1
    with pytest.raises(ValueError, match="differs in its function"):
        train(-1.0)


class Descent:
    def __init__(self, rate):
        self._rate = rate

    def init(self, objective):
        return {}

    def move(self, state, probe):
        loss, gradient = probe.gradient()
        rate = self._rate(probe.index) if callable(self._rate) else self._rate
        return Move(-rate * gradient, gradient, loss)


def decaying(rate):
    return lambda step: rate / (1 + step)


@pytest.mark.parametrize("wrap", [WSBD, lambda step, **run: Layerwise(WSBD(step), **run)])
@pytest.mark.parametrize(
    ("rate", "other"),
    [
        (lambda: 1e-8, 1e-7),
        (lambda: np.full(1, 0.1), np.full(1, 0.2)),
        (lambda: decaying(0.1), decaying(0.2)),
        (lambda: lambda step: 0.1 / (2 + step), lambda step: 0.1 * (2 + step)),
    ],
)
def test_the_settings_of_a_custom_step_count(tmp_path, wrap, rate, other):
    def train(rate):
        optimizer = wrap(Descent(rate), maxiter=2, checkpoint=tmp_path / "fit.npz")
        return optimizer.minimize(Energy(real_amplitudes(2), chain([1])), np.ones(8))

    train(rate())
    assert "Resumed" in train(rate()).notes[-1]
    with pytest.raises(ValueError, match="differs in its step"):
        train(other)
