import copy
import io
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN
from torch.optim import LBFGS, SGD, Adam, AdamW, RMSprop
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau, StepLR

from qiskit_wsbd.schedules.freezing import SELECTIONS
from qiskit_wsbd.schedules.scores import SCORES
from qiskit_wsbd.torch import Freezing, QuantumLayer
from tests.adapters.toys import LOAD, REALS, TURN, X, network
from tests.spies import SpyEstimator, counts

SAVED = Path(__file__).parents[1] / "training/checkpoint/fixtures/hybrid.pt"
ANSATZ = real_amplitudes(2, reps=3)


def hybrid(**options):
    torch.manual_seed(0)
    qnn = network(EstimatorQNN, LOAD, ANSATZ, observables=SparsePauliOp(["ZX", "XZ"]), **options)
    return torch.nn.Sequential(torch.nn.Linear(2, 2), QuantumLayer(qnn)).double()


def train(net, optimizer, steps=1):
    def closure():
        optimizer.zero_grad()
        loss = (net(torch.tensor(X))[:, 0] - torch.tensor(REALS)).square().mean()
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)]


def test_a_backward_pass_is_one_job_with_no_rows_for_frozen_weights():
    net = hybrid(estimator=(spy := SpyEstimator()), default_precision=0)
    optimizer = Freezing(Adam(net.parameters()), net[1], freeze_fraction=0.75, window=1)
    train(net, optimizer)
    whole, active = copy.deepcopy(net), net[1].active
    train(net, optimizer)
    assert [job.rows for job in spy.jobs] == [4, 4 * (1 + 2 * (2 + 8)), 4, 4 * (1 + 2 * (2 + 2))]
    assert counts(net[1].cost) == spy.counted()
    train(whole, Adam(whole.parameters()))
    expected = whole[1].weight.grad * torch.tensor(np.isin(range(8), active))
    torch.testing.assert_close((net[1].weight.grad, net[0].weight.grad), (expected, whole[0].weight.grad))


@pytest.mark.parametrize(
    "inner",
    [
        lambda p: SGD(p, lr=0.05, momentum=0.9, weight_decay=0.01, nesterov=True),
        lambda p: AdamW(p, lr=0.05, weight_decay=0.1, amsgrad=True),
        lambda p: Adam(p, lr=0.05, weight_decay=0.01, fused=True),
        lambda p: RMSprop(p, momentum=0.5),
        lambda p: LBFGS(p, max_iter=2, line_search_fn="strong_wolfe"),
    ],
)
def test_frozen_weights_and_their_moments_stay_while_the_rest_train(inner):
    net, losses, seen = hybrid(), [], set()
    optimizer, weight = Freezing(inner(net.parameters()), net, window=2), net[1].weight
    for step in range(8):
        active, before = net[1].active, copy.deepcopy([weight, net[0].bias, optimizer.state.get(weight, {})])
        losses += train(net, optimizer)
        assert len(active) == (8 if step < 2 else 4)
        assert (weight != before[0]).nonzero().ravel().tolist() == active.tolist()
        assert (net[0].bias != before[1]).all()
        frozen = np.setdiff1d(range(8), active)
        for name, moment in before[2].items():
            if moment.ndim:
                assert torch.equal(optimizer.state[weight][name][frozen], moment[frozen])
        seen |= set(active) if step >= 2 else set()
    assert losses[-1] < losses[0] and len(seen) == 8


def test_with_nothing_frozen_it_is_the_wrapped_optimizer():
    plain, wrapped = hybrid(), hybrid()
    expected = train(plain, Adam(plain.parameters()), 4)
    assert (
        train(wrapped, Freezing(Adam(wrapped.parameters()), wrapped, freeze_fraction=0, window=1), 4)
        == expected
    )


def test_the_steepest_weights_are_kept_and_dead_ones_never_paid_for():
    observable = SparsePauliOp(["IZ"])
    assert QuantumLayer(network(EstimatorQNN, LOAD, TURN, observables=observable)).active.tolist() == [0]
    net = hybrid()
    train(
        net,
        optimizer := Freezing(SGD(net.parameters()), net, window=1, score="sum", selection="deterministic"),
    )
    assert net[1].active.tolist() == sorted(net[1].weight.grad.abs().topk(4).indices.tolist())
    optimizer.release()
    assert len(net[1].active) == 8


@pytest.mark.parametrize("options", [{"score": s} for s in SCORES] + [{"selection": s} for s in SELECTIONS])
def test_every_score_and_selection_draws_a_block(options):
    net = hybrid()
    train(net, optimizer := Freezing(Adam(net.parameters()), net, window=1, **options), 2)
    assert len(net[1].active) == 4
    del optimizer
    assert len(net[1].active) == 8


def test_each_layer_of_a_module_has_its_own_schedule():
    first = QuantumLayer(
        network(EstimatorQNN, observables=[SparsePauliOp("ZX"), SparsePauliOp("XZ")])
    ).double()
    net = torch.nn.Sequential(first, hybrid()[1])
    train(net, optimizer := Freezing(Adam(net.parameters()), net, window=1))
    assert [len(layer.active) for layer in net] == [2, 4] and optimizer.state


@pytest.mark.parametrize(
    "build",
    [lambda o: StepLR(o, 1), lambda o: OneCycleLR(o, 0.1, 5), lambda o: ReduceLROnPlateau(o, patience=0)],
)
def test_schedulers_set_the_wrapped_rate(build):
    rates = []
    for wrap in (lambda inner, _: inner, Freezing):
        net = hybrid()
        scheduler = build(optimizer := wrap(inner := Adam(net.parameters()), net))
        optimizer.load_state_dict(optimizer.state_dict())
        with warnings.catch_warnings(action="error"):
            for _ in range(3):
                train(net, optimizer)
                scheduler.step(*[1.0] * isinstance(scheduler, ReduceLROnPlateau))
        rates.append(inner.param_groups[0]["lr"])
    assert rates[0] == rates[1] != 0.001


def test_training_goes_on_exactly_from_a_saved_state_or_a_copy():
    def start(seed):
        net = hybrid()
        return net, Freezing(Adam(net.parameters(), lr=0.1), net, window=2, seed=seed)

    net, optimizer = first = start(0)
    train(*first, 5)
    torch.save([net.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    copied, resumed = copy.deepcopy(first), start(1)
    for part, state in zip(resumed, torch.load(io.BytesIO(file.getvalue()), weights_only=True), strict=True):
        part.load_state_dict(state)
    assert train(*first, 6) == train(*resumed, 6) == train(*copied, 6)


def test_a_stored_network_and_optimizer_train_on():
    """The file stands for those that users hold, so it is never written again. It is from step 3."""
    net, optimizer = torch.load(SAVED, weights_only=False)
    assert (net[1].cost.jobs, len(net[1].active)) == (6, 4)
    active, before = net[1].active, net[1].weight.detach().clone()
    train(net, optimizer)
    assert (net[1].weight != before).nonzero().ravel().tolist() == active.tolist()
    assert optimizer.state[net[1].weight]["step"] == 4
    assert net[1].active.tolist() != active.tolist()


def test_wrong_arguments_are_named():
    net = hybrid()
    adam, small = Adam(net.parameters()), QuantumLayer(network(EstimatorQNN))
    other = Freezing(Adam(small.parameters()), small).state_dict()
    for error, message, attempt in [
        (TypeError, "not a torch optimizer", lambda: Freezing(net, adam)),
        (TypeError, "has no QuantumLayer", lambda: Freezing(adam, net[0])),
        (ValueError, "does not train the layer", lambda: Freezing(adam, hybrid())),
        (ValueError, r"layers of \[4\] weights", lambda: Freezing(adam, net).load_state_dict(other)),
        (ValueError, "freeze_fraction=1", lambda: Freezing(adam, net, freeze_fraction=1)),
        (ValueError, "Did you mean 'fisher'", lambda: Freezing(adam, net, score="fischer")),
    ]:
        with pytest.raises(error, match=message):
            attempt()
