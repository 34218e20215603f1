import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.primitives import QMLSampler

from qiskit_wsbd.circuits.readout import Classes, Observables
from qiskit_wsbd.problems.compiled import CompiledModel
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.runners.connection import Connection, Execution
from qiskit_wsbd.runners.metering import Meter
from tests.models import finite_differences, random_circuit, state

OPERATORS = [SparsePauliOp(["ZXI", "IYY", "III"], [0.7, -0.4, 0.2]), SparsePauliOp("XIZ")]
# A readout, the reference primitive that can run it, and its outputs as a function of a Statevector.
READOUTS = {
    "one observable": (
        Observables(OPERATORS[:1]),
        StatevectorEstimator,
        lambda s: [s.expectation_value(OPERATORS[0]).real],
    ),
    "two observables": (
        Observables(OPERATORS),
        StatevectorEstimator,
        lambda s: [s.expectation_value(operator).real for operator in OPERATORS],
    ),
    "three classes": (
        Classes(range(3), lambda outcome: outcome % 3, 3),
        QMLSampler,
        lambda s: [s.probabilities()[label::3].sum() for label in range(3)],
    ),
}
cases = pytest.mark.parametrize(
    ("kind", "built_in", "seed"),
    [(kind, built_in, seed) for kind in READOUTS for built_in in (True, False) for seed in range(3)],
)


def compile_on(model, primitive=None):
    execution = Execution(primitive=primitive, simulator=primitive is None)
    return CompiledModel(model, Connection(execution, Meter(), np.random.default_rng(0)))


def random_model(kind, built_in, rng):
    """A compiled model of 5 weights and 2 inputs, and the oracle for its outputs."""
    readout, reference, read = READOUTS[kind]
    body, weights, inputs = random_circuit(rng, gates=8, inputs=2)
    circuit = QuantumCircuit(3)
    for qubit, angle in enumerate([inputs[0], inputs[1] * weights[0], 1.1]):
        circuit.ry(angle, qubit)
    circuit.compose(body, inplace=True)
    compiled = compile_on(Model(circuit, weights, readout, inputs), None if built_in else reference())
    assert compiled.runner.capabilities.built_in == built_in
    return compiled, lambda w, row: np.array(read(state(circuit, inputs + weights, [*row, *w])))


@cases
def test_outputs_are_those_of_a_statevector(kind, built_in, seed):
    rng = np.random.default_rng(seed)
    compiled, oracle = random_model(kind, built_in, rng)
    points, features = rng.normal(size=(3, 5)), rng.normal(size=(2, 2))
    found = compiled.outputs(points, compiled.model.angles.encode(features), None)
    np.testing.assert_allclose(found.mean, [[oracle(w, row) for row in features] for w in points], atol=1e-9)
    assert not found.variance.any()


@cases
def test_products_by_weights_and_by_inputs_agree_with_finite_differences(kind, built_in, seed):
    rng = np.random.default_rng(10 + seed)
    compiled, oracle = random_model(kind, built_in, rng)
    model, x, features = compiled.model, rng.normal(size=5), rng.normal(size=(2, 2))
    vectors, active = rng.normal(size=(2, model.readout.size)), np.sort(rng.permutation(5)[:3])
    by_weight = np.array([finite_differences(lambda w, f=f: oracle(w, f), x)[active] for f in features])
    by_input = np.array([finite_differences(lambda row: oracle(x, row), f) for f in features])
    assert np.abs(by_input).max() > 1e-3

    plan, samples = model.angles.plan(active, model.live_links), model.angles.encode(features)
    for by_inputs in (False, True):
        outputs, products, inputs = compiled.vjp(
            x, samples, lambda _: vectors, plan, None, by_inputs=by_inputs
        )
        np.testing.assert_allclose(outputs.mean, [oracle(x, row) for row in features], atol=1e-9)
        np.testing.assert_allclose(products.mean, np.einsum("sko,so->sk", by_weight, vectors), atol=1e-7)
        assert (inputs is not None) == by_inputs
    np.testing.assert_allclose(inputs, np.einsum("sko,so->sk", by_input, vectors), atol=1e-7)


@pytest.mark.parametrize("built_in", [True, False])
def test_a_cotangent_may_depend_on_the_outputs(built_in):
    rng = np.random.default_rng(0)
    compiled, oracle = random_model("two observables", built_in, rng)
    model, x, features = compiled.model, rng.normal(size=5), rng.normal(size=(1, 2))
    plan, samples = model.angles.plan(np.arange(5), model.live_links), model.angles.encode(features)
    products = compiled.vjp(x, samples, lambda outputs: 3 * outputs**2, plan, None)[1]
    expected = finite_differences(lambda w: (oracle(w, features[0]) ** 3).sum(), x)
    np.testing.assert_allclose(products.mean[0], expected, atol=1e-7)


def test_derivatives_by_inputs_are_refused_behind_a_reset():
    feature, weight, circuit = Parameter("x"), Parameter("w"), QuantumCircuit(2)
    circuit.ry(feature, 0)
    circuit.cx(0, 1)
    circuit.reset(0)
    circuit.ry(weight, 1)
    model = Model(circuit, [weight], Observables([SparsePauliOp("ZI")]), [feature])
    plan, samples = model.angles.plan(np.arange(1), model.live_links), model.angles.encode(np.ones((1, 1)))
    with pytest.raises(ValueError, match="Derivatives by inputs need"):
        compile_on(model).vjp(np.ones(1), samples, np.ones_like, plan, None, by_inputs=True)
