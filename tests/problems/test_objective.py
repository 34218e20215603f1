import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import MCPhaseGate, PauliEvolutionGate, UGate, qaoa_ansatz
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2 as AerEstimator

from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.losses import Absolute, CrossEntropy, Linear, Squared
from qiskit_wsbd.problems.objective import CircuitObjective
from qiskit_wsbd.problems.shifts import ForwardDifference
from tests.models import finite_differences, random_circuit, state
from tests.problems.asking import derivatives, loss_and_gradient, losses, problem_with
from tests.spies import ExactSpySampler

ROUTES = {"built-in": lambda: None, "reference": StatevectorEstimator, "aer": AerEstimator}
routes = pytest.mark.parametrize("route", ROUTES)
theta = Parameter("θ")


def objective(shots=None, **fields):
    problem = problem_with(**fields)
    simulator = problem.execution.primitive is None
    return CircuitObjective.of(problem, rng=np.random.default_rng(0), shots=shots, simulator=simulator)


def energy(circuit, label, route):
    readout = Observables([SparsePauliOp(label)])
    return objective(
        circuit=circuit, weights=list(circuit.parameters), readout=readout, primitive=ROUTES[route]()
    )


def assert_derivatives(found, oracle, x, active):
    expected = finite_differences(oracle, x)[active]
    loss, gradient = loss_and_gradient(found, x, active)
    assert loss == pytest.approx(oracle(x), abs=1e-9)
    assert losses(found, x[None])[0] == pytest.approx(loss, abs=1e-9)
    for answer in (
        gradient,
        derivatives(found, x, active).gradient,
        derivatives(found, x, active, ForwardDifference()).gradient,
    ):
        np.testing.assert_allclose(answer, expected, atol=3e-6, rtol=1e-5)


@routes
@pytest.mark.parametrize("seed", range(8))
def test_random_networks_agree_with_finite_differences(route, seed):
    rng = np.random.default_rng(seed)
    circuit, weights, inputs = random_circuit(rng, gates=9, inputs=2)
    operators = [SparsePauliOp(["ZXI", "IYY", "III"], [0.7, -0.4, 0.2]), SparsePauliOp("XIZ")]
    features, targets, x = rng.normal(size=(2, 2)), rng.normal(size=(2, 2)), rng.normal(size=5)
    loss, formula = [(Squared(), np.square), (Absolute(), np.abs), (Linear(), None)][seed % 3]

    def oracle(w):
        states = [state(circuit, inputs + weights, [*row, *w]) for row in features]
        outputs = np.array([[s.expectation_value(op).real for op in operators] for s in states])
        return (formula(outputs - targets) if formula else outputs * targets).sum() / 2

    sent = (
        transpile(circuit, basis_gates=["rz", "sx", "x", "cz"], seed_transpiler=0) if seed >= 6 else circuit
    )
    if sent.layout:
        operators_sent = [op.apply_layout(sent.layout) for op in operators]
    found = objective(
        circuit=sent,
        weights=weights,
        inputs=inputs,
        features=features,
        targets=targets,
        readout=Observables(operators_sent if sent.layout else operators),
        loss=loss,
        primitive=ROUTES[route](),
    )
    assert_derivatives(found, oracle, x, np.sort(rng.permutation(5)[:3]))


def classifier(seed, samples=3, **more):
    rng = np.random.default_rng(seed)
    body, weights, inputs = random_circuit(rng, gates=8, inputs=2)
    circuit = QuantumCircuit(3)
    circuit.ry(1.1, range(3))
    circuit.compose(body, inplace=True)
    features, labels = rng.normal(size=(samples, 2)), rng.integers(3, size=samples)

    def oracle(w):
        outcomes = [state(circuit, inputs + weights, [*row, *w]).probabilities() for row in features]
        return -np.mean([np.log2(p[label::3].sum()) for p, label in zip(outcomes, labels, strict=True)])

    data = {"inputs": inputs, "features": features, "targets": np.eye(3)[labels], "loss": CrossEntropy()}
    readout = Classes(range(3), lambda outcome: outcome % 3, 3)
    return (
        objective(circuit=circuit, weights=weights, readout=readout, **data, **more),
        oracle,
        rng.normal(size=5),
    )


@pytest.mark.parametrize("sampler", [lambda: None, ExactSpySampler])
@pytest.mark.parametrize("seed", range(3))
def test_random_classifiers_agree_with_finite_differences(sampler, seed):
    assert_derivatives(*classifier(seed, primitive=sampler()), np.arange(5))


def test_a_job_taken_in_pieces_is_still_one_job_with_the_same_answer(monkeypatch):
    found, _, x = classifier(0, samples=9)
    whole, values = loss_and_gradient(found, x, np.arange(5)), losses(found, np.stack([x, -x]))
    monkeypatch.setattr("qiskit_wsbd.problems.compiled._PIECE", 100)
    loss, gradient = loss_and_gradient(found, x, np.arange(5))
    np.testing.assert_allclose([loss, *gradient], [whole[0], *whole[1]], atol=1e-12)
    np.testing.assert_allclose(losses(found, np.stack([x, -x])), values)
    assert found.meter.spent.jobs == 4


def built(qubits, *gates):
    circuit = QuantumCircuit(qubits)
    for name, *arguments in gates:
        getattr(circuit, name)(*arguments)
    return circuit


TRAPS = {
    "shared": (built(1, ("ry", theta, 0), ("ry", theta, 0)), "Z", [0.3], [-1.1293]),
    "scaled": (built(1, ("ry", 2 * theta, 0)), "Z", [0.3], [-1.1293]),
    "controlled": (built(2, ("h", 0), ("cry", theta, 0, 1)), "IX", [0.3], [-0.0747]),
    "qaoa": (qaoa_ansatz(SparsePauliOp("ZZ")), "ZZ", [0.3, 0.3], [0.8184, 1.5385]),
    "trotter": (
        built(1, ("append", PauliEvolutionGate(SparsePauliOp(["X", "Z"]), theta), [0])).decompose(),
        "Z",
        [0.7],
        [-1.9709],
    ),
}


@routes
@pytest.mark.parametrize("trap", TRAPS)
def test_cases_where_a_plain_shift_is_wrong(route, trap):
    circuit, label, x, expected = TRAPS[trap]
    gradient = loss_and_gradient(energy(circuit, label, route), np.array(x), np.arange(len(x)))[1]
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


@routes
@pytest.mark.parametrize(
    "gate",
    [
        *(built(2, (name, theta, 0, 1)).data[0].operation for name in ("crx", "cry", "crz", "cp")),
        MCPhaseGate(theta, 2),
        UGate(theta, 0.2, 0.3).control(1, ctrl_state=0, annotated=False),
        UGate(theta, 0.2, 0.3).control(2, annotated=True),
    ],
    ids=lambda gate: gate.name,
)
def test_controlled_gates_run_at_their_angle(route, gate):
    circuit = built(3, ("ry", 1.0, range(3)), ("append", gate, range(gate.num_qubits)))
    operator = SparsePauliOp(["IZI", "IXX", "YII", "IYI"])
    found = objective(
        circuit=circuit, weights=[theta], readout=Observables([operator]), primitive=ROUTES[route]()
    )

    def oracle(x):
        return state(circuit, [theta], x).expectation_value(operator).real

    assert_derivatives(found, oracle, np.array([2.0]), np.arange(1))


def test_the_chain_rule_and_not_the_shift_applies_to_the_loss():
    readout = Observables([SparsePauliOp("Z")])
    found = objective(circuit=built(1, ("ry", theta, 0)), weights=[theta], readout=readout, loss=Squared())
    assert loss_and_gradient(found, np.array([0.3]), np.arange(1))[1] == pytest.approx([0.0264], abs=1e-4)


def test_curvature_of_an_energy_is_its_second_derivative():
    found = derivatives(
        energy(built(1, ("ry", 2 * theta, 0)), "Z", "built-in"), np.array([0.3]), np.arange(1)
    )
    assert found.curvature == pytest.approx([-4 * np.cos(0.6)])


def test_a_sampled_probability_of_zero_keeps_the_logarithm_finite():
    fields = {"readout": Classes([0], int, 2), "targets": np.array([[0.0, 1.0]]), "loss": CrossEntropy()}
    found = objective(circuit=built(1, ("ry", theta, 0)), weights=[theta], shots=100, **fields)
    loss, gradient = loss_and_gradient(found, np.zeros(1), np.arange(1))
    assert loss == pytest.approx(-np.log2(0.5 / 101))
    assert abs(gradient[0]) < 50


def test_a_weight_in_a_gate_with_no_definition_is_refused():
    with pytest.raises(ValueError, match=r"θ sits in the instruction 'mystery'"):
        energy(built(1, ("append", Gate("mystery", 1, [theta]), [0])), "Z", "built-in")


def test_a_feature_outside_the_feature_maps_domain_is_refused():
    feature = Parameter("x")
    with pytest.raises(ValueError, match="no real angle for sample 1"):
        objective(
            circuit=built(1, ("ry", feature.arccos(), 0), ("ry", theta, 0)),
            weights=[theta],
            inputs=[feature],
            features=np.array([[0.5], [2.0]]),
            targets=np.ones((2, 1)),
            readout=Observables([SparsePauliOp("Z")]),
        )
