import copy
import io
import pickle
import pickletools
from functools import partial

import dill
import numpy as np
import pytest
import torch
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime import Estimator as RuntimeEstimator
from qiskit_ibm_runtime import Sampler as RuntimeSampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from torch.autograd import gradcheck
from torch.func import functional_call

from qiskit_wsbd import Budget, Cost, accelerate
from qiskit_wsbd.primitives import Estimator
from qiskit_wsbd.torch import BudgetExhausted, QuantumLayer
from tests.adapters.toys import LOAD, START, TURN, X, network, parity, placing, rotations
from tests.models import random_circuit
from tests.spies import ExactSpySampler, SpyEstimator, SpySampler, counts
from tests.wide import chain

OPERATORS = [SparsePauliOp(["ZI", "XY"], [1, 0.5]), SparsePauliOp("IX")]


def passes(layer, x=X, by_inputs=True):
    """The outputs, and the gradients of a loss by the weights and the inputs."""
    x = torch.tensor(x, dtype=layer.weight.dtype, requires_grad=by_inputs)
    outputs = layer(x)
    loss = (outputs.flatten() - torch.linspace(-1, 1, outputs.numel())).square().sum()
    return outputs, *torch.autograd.grad(loss, [layer.weight, *[x] * by_inputs])


def wide_network(width, **options):
    each = [SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], width) for qubit in range(width)]
    return network(EstimatorQNN, rotations("x", width), chain(width, 1), observables=each, **options)


def check_gradients(layer, x):
    def function(x, weight):
        return functional_call(layer, {"weight": weight}, x)

    assert gradcheck(function, (x.requires_grad_(), layer.weight))


@pytest.mark.parametrize("seed", range(4))
def test_gradcheck_passes_for_shared_and_nested_angles(seed):
    circuit, *groups = random_circuit(np.random.default_rng(seed), qubits=2, inputs=2)
    weights, inputs = ([p for p in group if p in circuit.parameters] for group in groups)
    kind, options = (SamplerQNN, {}) if seed % 2 else (EstimatorQNN, {"observables": OPERATORS})
    torch.manual_seed(seed)
    layer = QuantumLayer(kind(circuit=circuit, input_params=inputs, weight_params=weights, **options))
    check_gradients(layer.double(), torch.rand(2, 2, len(inputs), dtype=torch.float64))


@pytest.mark.parametrize("x", [X[0], X[:2]], ids=["one sample", "batch"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(EstimatorQNN, {"observables": OPERATORS}), (SamplerQNN, {"interpret": parity, "output_shape": 2})],
)
def test_it_replaces_torch_connector(kind, options, x):
    qnn, layers = network(kind, input_gradients=True, **options), []
    for module in (TorchConnector, QuantumLayer):
        torch.manual_seed(0)
        layers.append(module(qnn))
    expected = passes(layers[0], x)
    torch.testing.assert_close(passes(layers[1], x), expected)
    other = QuantumLayer(qnn, START)
    other.load_state_dict(layers[0].state_dict())
    torch.testing.assert_close(passes(other, x), expected)
    torch.testing.assert_close(passes(accelerate(layers[0]), x), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_outputs_have_the_type_of_the_weights_and_the_shape_of_the_batch(dtype):
    qnn = network(SamplerQNN, interpret=lambda b: divmod(b, 2), output_shape=(2, 2))
    layer = QuantumLayer(qnn, torch.tensor(START, dtype=dtype))
    for x in (
        torch.tensor(X).T.contiguous().T,
        torch.tensor(X).float().view(2, 2, 2),
        torch.ones(1, 2).long(),
    ):
        expected = torch.tensor(qnn.forward(x.numpy(), START), dtype=dtype)
        torch.testing.assert_close(layer(x), expected)
    assert [part.dtype for part in passes(layer)] == [dtype] * 3
    assert [part.shape for part in passes(layer, X[:0])] == [(0, 2, 2), (4,), (0, 2)]


@pytest.mark.parametrize("scale", [0.01, 30])
def test_amplitude_encoding_has_exact_derivatives_by_its_inputs(scale):
    build = partial(network, EstimatorQNN, raw_feature_vector(4), observables=OPERATORS, default_precision=0)
    layer, x = QuantumLayer(build(), START).double(), scale * np.array([[1, -2, 0, 0.5], [0, 0, 1, 0]])
    sent = QuantumLayer(build(estimator=(spy := SpyEstimator())), START).double()
    torch.testing.assert_close(passes(sent, x), passes(layer, x))
    assert counts(sent.cost) == spy.counted() == counts(layer.cost) == (2, 2 * 2 * (2 + 2 * 8), 0)
    check_gradients(layer, torch.tensor(x))


def test_a_wide_shallow_circuit_has_derivatives_and_shares_their_circuits():
    qnn = wide_network(30, input_gradients=True)
    x, weights = np.random.default_rng(0).random((2, 30)), np.linspace(0, 3, qnn.num_weights)
    layer = QuantumLayer(qnn, torch.tensor(weights))
    outputs, *gradients = passes(layer, x)
    assert layer.cost.circuits < 2 * qnn.num_weights
    slopes = 2 * (outputs.detach() - torch.linspace(-1, 1, outputs.numel()).view(2, -1)).numpy()
    by_input, by_weight = accelerate(qnn).backward(x, weights)
    np.testing.assert_allclose(gradients[0], np.einsum("so,sow->w", slopes, by_weight), atol=1e-9)
    np.testing.assert_allclose(gradients[1], np.einsum("so,soi->si", slopes, by_input), atol=1e-9)
    move = 1e-6 * np.cos(np.arange(qnn.num_weights))
    change = qnn.forward(x, weights + move) - qnn.forward(x, weights - move)
    np.testing.assert_allclose(by_weight @ move * 2, change, atol=1e-12)


def test_a_backend_s_noise_is_in_both_passes():
    circuit = generate_preset_pass_manager(1, FakeManilaV2(), initial_layout=[3, 4]).run(LOAD.compose(TURN))
    observables = [operator.apply_layout(circuit.layout) for operator in OPERATORS]
    options = {"observables": observables, "default_precision": 0, "input_gradients": True}
    qnn = network(EstimatorQNN, LOAD, TURN, circuit, estimator=Estimator(FakeManilaV2()), **options)
    expected = passes(TorchConnector(qnn, [1, 2]), X[0])
    torch.testing.assert_close(passes(QuantumLayer(qnn, [1, 2]), X[0]), expected)
    torch.testing.assert_close(passes(TorchConnector(accelerate(qnn), [1, 2]), X[0]), expected)
    ideal = QuantumLayer(network(EstimatorQNN, LOAD, TURN, observables=OPERATORS), [1, 2])
    assert (passes(ideal, X[0])[0] - expected[0]).abs().max() > 0.01


def test_a_network_may_lack_inputs_or_weights():
    layer = QuantumLayer(EstimatorQNN(circuit=TURN, weight_params=TURN.parameters), [0.3, 0])
    layer().backward()
    torch.testing.assert_close(layer.weight.grad, torch.tensor([-np.sin(0.3), 0]).float())
    layer = QuantumLayer(EstimatorQNN(circuit=LOAD, input_params=LOAD.parameters)).double()
    assert gradcheck(layer, torch.tensor(X, requires_grad=True))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (EstimatorQNN, {"estimator": SpyEstimator(), "observables": OPERATORS, "default_precision": 0}),
        (SamplerQNN, {"sampler": ExactSpySampler()}),
    ],
)
def test_a_primitive_gives_the_same_numbers_in_two_jobs_at_the_same_cost(kind, options):
    spy, *_ = options.values()
    layer = QuantumLayer(network(kind, **options), START)
    simulated = QuantumLayer(network(kind, **dict(list(options.items())[1:])), START)
    torch.testing.assert_close(passes(layer, X[:2]), passes(simulated, X[:2]))
    # The feature map has three variable gates, and the ansatz four.
    assert [job.rows for job in spy.jobs] == [2, 2 * (1 + 2 * 7)]
    assert counts(layer.cost) == spy.counted() == counts(simulated.cost)


def test_only_the_derivatives_that_are_needed_are_paid_for():
    layer = QuantumLayer(network(SamplerQNN, sampler=(spy := SpySampler(default_shots=10))))
    passes(layer, X[0], by_inputs=False)
    layer.requires_grad_(False)(torch.ones(2, requires_grad=True))[0].backward()
    assert [job.rows for job in spy.jobs] == [1, 1 + 2 * 4, 1, 1 + 2 * 3]
    assert counts(layer.cost) == spy.counted()


def test_it_follows_its_network_to_another_primitive():
    layer = QuantumLayer(qnn := network(EstimatorQNN, default_precision=0), START)
    expected = passes(layer)
    qnn.estimator = EstimatorV2()
    torch.testing.assert_close(passes(layer), expected)
    qnn.estimator = spy = SpyEstimator()
    layer(torch.ones(2))
    assert (len(spy.jobs), layer.cost.jobs) == (1, 5)


def test_noise_is_fresh_in_each_pass_and_follows_the_seed():
    def draws(seed, own=None):
        torch.manual_seed(seed)
        layer = QuantumLayer(network(SamplerQNN, sampler=StatevectorSampler(seed=own)), START)
        return torch.stack([layer(torch.ones(2)) for _ in range(2)])

    assert not torch.equal(*draws(0, own=5))
    assert torch.equal(draws(0), draws(0)) and not torch.equal(draws(0), draws(1))
    assert torch.equal(draws(0, own=5), draws(1, own=5))


@pytest.mark.parametrize("options", [{}, {"estimator": SpyEstimator()}], ids=["simulator", "primitive"])
def test_a_pass_beyond_the_budget_is_not_sent(options):
    layer = QuantumLayer(network(EstimatorQNN, **options), budget=Budget(circuits=20))
    with pytest.raises(BudgetExhausted):
        passes(layer)
    assert (layer.cost.jobs, layer.cost.circuits) == (1, 4)
    assert all(len(spy.jobs) == 1 for spy in options.values())
    layer.budget = Budget(circuits=68)
    passes(layer)
    assert layer.cost.circuits == 68
    layer.budget = Budget(seconds=1e-9)
    with pytest.raises(BudgetExhausted, match="seconds"):
        passes(layer)


def test_a_device_needs_a_budget_and_is_charged_its_bill(device):
    circuit = placing(3, 4).run(LOAD.compose(TURN))
    observable = SparsePauliOp("ZZ").apply_layout(circuit.layout)
    qnn = network(
        EstimatorQNN, LOAD, TURN, circuit, estimator=RuntimeEstimator(device), observables=observable
    )
    with pytest.raises(ValueError, match="real device with no limit"):
        QuantumLayer(qnn)
    layer = QuantumLayer(qnn, [1, 1], budget=Budget(qpu_seconds=600))
    expected = passes(QuantumLayer(network(EstimatorQNN, LOAD, TURN), [1, 1]), X[0], False)
    torch.testing.assert_close(passes(layer, X[0], False), expected, atol=0.1, rtol=0)
    assert layer.cost.jobs == len(device.api.jobs) == 2
    assert layer.cost.shots == sum(job.shots for job in device.api.jobs)


def saved_and_loaded(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded])
def test_a_copy_keeps_its_weights_cost_and_budget(clone):
    layer = QuantumLayer(network(EstimatorQNN), budget=Budget(jobs=4))
    expected, twin = passes(layer), clone(layer)
    assert twin.cost == layer.cost != Cost()
    torch.testing.assert_close(passes(twin), expected)
    with pytest.raises(BudgetExhausted):
        passes(twin)
    assert list(twin.state_dict()) == ["weight"]
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(layer)) if "qiskit_wsbd" in str(word)}
    assert words == {"qiskit_wsbd", "qiskit_wsbd.torch"}


@pytest.mark.parametrize(("kind", "name"), [(EstimatorQNN, "estimator"), (SamplerQNN, "sampler")])
def test_a_device_is_left_out_of_a_file_and_kept_in_a_copy(device, kind, name):
    device.api.token, primitive = "a secret", {"estimator": RuntimeEstimator, "sampler": RuntimeSampler}[name]
    qnn = network(kind, LOAD, TURN, placing(0, 1).run(LOAD.compose(TURN)), **{name: primitive(device)})
    layer = QuantumLayer(qnn, [1, 1], budget=Budget(jobs=1))
    assert b"a secret" not in dill.dumps(layer)
    assert getattr(copy.deepcopy(layer).neural_network, name) is getattr(qnn, name)
    loaded = saved_and_loaded(layer)
    with pytest.raises(TypeError, match="left out"):
        loaded(torch.ones(2))
    setattr(loaded.neural_network, name, getattr(qnn, name))
    assert loaded(torch.ones(2)).shape == qnn.output_shape
    assert len(device.api.jobs) == 1


def test_a_sparse_input_is_a_dense_one():
    layer, x = QuantumLayer(network(EstimatorQNN)), torch.tensor(X)
    torch.testing.assert_close(layer(x.to_sparse()), layer(x))


def test_bad_input_is_named_before_any_job():
    qnn = network(EstimatorQNN, estimator=(spy := SpyEstimator()))
    for error, message, attempt in [
        (TypeError, "not a network", lambda: QuantumLayer(QuantumCircuit(1))),
        (TypeError, "budget=5", lambda: QuantumLayer(qnn, budget=5)),
        (ValueError, "4 finite numbers", lambda: QuantumLayer(qnn, [1, 2])),
        (ValueError, r"\(3,\).*2 features", lambda: QuantumLayer(qnn)(torch.ones(3))),
        (ValueError, "2 features", lambda: QuantumLayer(qnn)()),
        (TypeError, "not a tensor", lambda: QuantumLayer(qnn)(X)),
        (ValueError, r"input\[0, 1\] is nan", lambda: QuantumLayer(qnn)(torch.tensor([0, torch.nan]))),
    ]:
        with pytest.raises(error, match=message):
            attempt()
    assert not spy.jobs


def test_second_derivatives_are_refused():
    layer = QuantumLayer(network(EstimatorQNN))
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(layer(torch.ones(2)), layer.weight, create_graph=True)
