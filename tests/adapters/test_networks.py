"""Networks that upstream miswires are repaired or refused, and unusual ones are read rightly."""

import logging

import numpy as np
import pytest
from qiskit.circuit import ClassicalRegister, Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit.library import real_amplitudes
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Operator, Pauli, SparsePauliOp
from qiskit_aer.primitives import EstimatorV2 as AerEstimator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_machine_learning.algorithms import VQC, VQR, NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_wsbd import WSBD
from qiskit_wsbd.problems.black_box import BlackBox
from tests.adapters.toys import (
    ANSATZ,
    BITS,
    CORNERS,
    ENCODING,
    LOAD,
    REALS,
    START,
    THREE,
    TURN,
    X,
    assert_same_loss,
    network,
    parity,
    placing,
    rotations,
    watch,
)

ZEROS = np.zeros(2)


def classifier(circuit, encoding=ENCODING, ansatz=ANSATZ, interpret=parity, **options):
    qnn = network(SamplerQNN, encoding, ansatz, circuit, interpret=interpret, output_shape=2, **options)
    return NeuralNetworkClassifier(qnn, one_hot=True)


def measured(qubits, bits=None, size=None, name="meas"):
    circuit = ENCODING.compose(ANSATZ)
    circuit.add_register(ClassicalRegister(size or len(qubits), name))
    circuit.measure(qubits, bits or range(len(qubits)))
    return circuit


@pytest.mark.parametrize(("layout", "width"), [((3, 4), 5), ((4, 3), 5), ((1, 0), 2), ((0, 2), 3)])
def test_a_vqc_with_a_pass_manager_is_repaired(layout, width, caplog):
    vqc = VQC(feature_map=LOAD, ansatz=TURN, pass_manager=placing(*layout, width=width), output_shape=3)
    watch(vqc, CORNERS, np.arange(3), ZEROS)
    assert vqc.predict(CORNERS).tolist() == [0, 1, 2]
    watch(vqc, CORNERS, np.arange(3), ZEROS)
    assert vqc.predict(CORNERS).tolist() == [0, 1, 2]
    assert caplog.text.count("logical order") == 1


def test_a_routed_vqc_has_the_loss_of_the_plain_one():
    plain = watch(VQC(feature_map=ENCODING, ansatz=ANSATZ), X, BITS, START)
    routed = watch(VQC(feature_map=ENCODING, ansatz=ANSATZ, pass_manager=placing(4, 1)), X, BITS, START)
    assert routed.fun(START) == pytest.approx(plain.fun(START))
    assert_same_loss(routed)


def test_a_network_measured_after_transpiling_is_left_alone(caplog):
    qnn = network(SamplerQNN, pass_manager=placing(4, 1))
    seen = watch(NeuralNetworkClassifier(qnn), X, THREE, START)
    assert_same_loss(seen)
    assert seen.host.problem.readout.size == 4  # not sized by the five physical qubits
    assert qnn.circuit.layout is not None
    assert not [record for record in caplog.records if record.name.startswith("qiskit_wsbd")]


@pytest.mark.parametrize("options", [{}, {"output_shape": 2}, {"output_shape": 4}, {"interpret": parity}])
def test_a_vqc_predicts_its_third_class(options, caplog):
    vqc = VQC(feature_map=LOAD, ansatz=TURN, **options)
    with caplog.at_level(logging.WARNING):
        watch(vqc, CORNERS, np.array(["a", "b", "c"]), ZEROS)
    assert vqc.predict(CORNERS).tolist() == ["a", "b", "c"]
    assert "all 3 classes" in caplog.text
    assert "output_shape=3" in caplog.text


def test_a_vqc_keeps_the_interpret_it_was_given():
    vqc = VQC(feature_map=LOAD, ansatz=TURN, interpret=lambda outcome: 2 - outcome % 3, output_shape=3)
    watch(vqc, CORNERS, np.arange(3), ZEROS)
    assert vqc.predict(CORNERS).tolist() == [2, 1, 0]


@pytest.mark.parametrize("sampler", [None, StatevectorSampler()])
def test_a_register_that_is_not_named_meas_is_refused(sampler):
    with pytest.raises(ValueError, match=r"\['c'\].*ClassicalRegister\(n, 'meas'\)"):
        watch(classifier(measured([0, 1], name="c"), sampler=sampler), X, BITS)


def test_outcomes_that_the_network_would_drop_are_refused():
    with pytest.raises(ValueError, match="3 bits for 2 qubits"):
        watch(classifier(measured([0, 1], [0, 2], size=3), sampler=StatevectorSampler()), X, BITS)


@pytest.mark.parametrize(
    "circuit", [measured([1]), measured([1, 0]), measured([0], [1], size=2)], ids=["one", "swapped", "gap"]
)
def test_outputs_follow_what_is_measured(circuit):
    assert_same_loss(watch(classifier(circuit, interpret=lambda outcome: outcome % 2), X, BITS, START))


def test_a_bit_that_is_never_written_reads_zero_on_a_sampling_primitive():
    model = classifier(
        measured([0], [1], size=2), interpret=lambda o: o // 2, sampler=StatevectorSampler(default_shots=8)
    )
    assert watch(model, X, BITS).host.problem.readout.qubits == (None, 0)


@pytest.mark.parametrize(
    "interpret", [lambda o: (o % 2,), lambda o: o > 1, lambda o: -(o % 2), np.int64(2).__rmod__]
)
def test_interpret_is_read_as_the_network_reads_it(interpret):
    assert_same_loss(watch(classifier(None, interpret=interpret), X, BITS, START))


@pytest.mark.parametrize("interpret", [lambda outcome: outcome, lambda outcome: outcome / 4])
def test_an_interpret_that_gives_no_class_is_refused(interpret):
    with pytest.raises(ValueError, match=r"interpret\(\d\) gave .* integer from 0 to 1"):
        watch(classifier(None, interpret=interpret), X, BITS)


def test_a_measurement_in_mid_circuit_makes_a_black_box():
    circuit = measured([0, 1])
    circuit.x(0)
    assert isinstance(watch(classifier(circuit, sampler=AerSampler()), X, BITS).host.problem, BlackBox)


@pytest.mark.parametrize(
    "build",
    [
        lambda: VQR(feature_map=LOAD, ansatz=TURN, pass_manager=placing(3, 4)),
        lambda: NeuralNetworkRegressor(network(EstimatorQNN, LOAD, TURN, pass_manager=placing(3, 4))),
        lambda: NeuralNetworkRegressor(
            network(EstimatorQNN, LOAD, TURN, placing(0, 2).run(LOAD.compose(TURN)))
        ),
    ],
)
def test_a_default_observable_that_ignores_the_layout_is_refused(build):
    with pytest.raises(ValueError, match=r"physical qubits \[0, 1\].*apply_layout"):
        watch(build(), CORNERS, np.ones(3))


@pytest.mark.parametrize("estimator", [None, AerEstimator()])
def test_a_vqr_with_a_pass_manager_predicts_from_the_unmeasured_state(estimator):
    options = {"observable": SparsePauliOp("IX"), "estimator": estimator, "pass_manager": placing(3, 4)}
    vqr = VQR(feature_map=LOAD, ansatz=TURN, **options)
    watch(vqr, CORNERS[:2] / 2, np.ones(2), ZEROS)
    np.testing.assert_allclose(vqr.predict(CORNERS[:2] / 2).ravel(), [0, 1], atol=0.1)


@pytest.mark.parametrize("nested", [False, True])
def test_predict_on_aer_sees_controlled_rotations(nested):
    ansatz = QuantumCircuit(2)
    ansatz.cry(Parameter("w"), 0, 1)
    circuit = LOAD.compose(ansatz.to_gate(label="block[0]") if nested else ansatz)
    options = {"observables": SparsePauliOp("ZI"), "estimator": AerEstimator(), "default_precision": 0.0}
    model = NeuralNetworkRegressor(network(EstimatorQNN, LOAD, ansatz, circuit, **options))
    assert_same_loss(watch(model, CORNERS, np.zeros(3), np.array([np.pi])))
    np.testing.assert_allclose(model.predict(CORNERS).ravel(), [1, -1, -1], atol=1e-9)


@pytest.mark.parametrize("observable", [Pauli("-XZ"), SparsePauliOp(["ZI", "ZI", "II", "YY"], [1, 2, 3, 4])])
def test_observables_of_other_forms(observable):
    assert_same_loss(
        watch(NeuralNetworkRegressor(network(EstimatorQNN, observables=observable)), X, REALS, START)
    )


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        (SparsePauliOp("ZZZ"), "acts on 3 qubits, but the circuit has 2"),
        (SparsePauliOp("ZZ", 1j), "not Hermitian"),
        (Operator(np.triu(np.ones((4, 4)))), "not Hermitian"),
        (SparsePauliOp("ZZ", np.nan), "non-finite"),
    ],
)
def test_bad_observables_are_refused(observable, message):
    with pytest.raises(ValueError, match=message):
        watch(NeuralNetworkRegressor(network(EstimatorQNN, observables=observable)), X, REALS)


def test_values_are_bound_in_the_order_of_the_host():
    """The weights' names sort before the inputs', there are more than ten, and they are given reversed."""
    encoding, ansatz = rotations("z"), real_amplitudes(2, reps=5, parameter_prefix="a")
    qnn = EstimatorQNN(
        circuit=encoding.compose(ansatz),
        input_params=list(encoding.parameters)[::-1],
        weight_params=list(ansatz.parameters)[::-1],
    )
    assert_same_loss(watch(NeuralNetworkRegressor(qnn), X[:2], REALS[:2], np.linspace(0.1, 2, 12)))


def test_reuploading_with_shared_and_scaled_weights():
    x, w = ParameterVector("x", 2), ParameterVector("w", 3)
    circuit = QuantumCircuit(2)
    for _ in range(2):
        circuit.ry(w[0] * x[0], 0)
        circuit.rx(2 * w[1] + x[1], 1)
        circuit.crx(w[2], 0, 1)
    qnn = EstimatorQNN(circuit=circuit, input_params=list(x), weight_params=list(w))
    assert_same_loss(watch(NeuralNetworkRegressor(qnn), X, REALS, START[:3]))


def test_an_amplitude_encoding_trains():
    amplitudes = np.random.default_rng(0).uniform(0.1, 1, (4, 4))
    vqc = VQC(feature_map=raw_feature_vector(4), ansatz=ANSATZ)
    seen = watch(vqc, amplitudes, BITS, START)
    assert_same_loss(seen)
    vqc.optimizer = WSBD(maxiter=3, seed=0)
    assert vqc.fit(amplitudes, BITS).fit_result.fun < seen.fun(START)
