import pytest
from qiskit_algorithms.optimizers import ADAM, SPSA, GradientDescent
from qiskit_machine_learning.optimizers import ADAM as LearningAdam
from sklearn.base import clone

from qiskit_wsbd import WSBD, Budget, Energy, Layerwise
from tests.models import ising

ANSATZ, HAMILTONIAN, START = ising(2)


@pytest.mark.parametrize(
    "optimizer",
    [
        WSBD(freeze_fraction=0, callback=print, budget=Budget(jobs=5)),
        WSBD.paper(maxiter=3),
        Layerwise(WSBD(ADAM(), seed=1), layers=[[0, 1, 2, 3], [4, 5, 6, 7]], maxiter=3),
    ],
)
def test_a_clone_has_the_settings_and_not_the_result(optimizer):
    optimizer.minimize(Energy(ANSATZ, HAMILTONIAN), START)
    twin = clone(optimizer)
    assert twin.get_params() == optimizer.get_params()
    assert twin.last_result is None
    assert twin.set_params(**twin.get_params(deep=False)).get_params() == optimizer.get_params()


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (ADAM, {"lr": 0.3}),
        (LearningAdam, {"lr": 0.3}),
        (GradientDescent, {"learning_rate": 0.3}),
        (SPSA, {"resamplings": 2}),
    ],
)
def test_set_params_trains_as_the_constructor_would_and_leaves_a_shared_step_alone(kind, changes):
    step, energy = kind(), Energy(ANSATZ, HAMILTONIAN)
    nested = {f"step__step__{name}": value for name, value in changes.items()}
    changed = Layerwise(WSBD(step), seed=0).set_params(maxiter=6, step__window=2, **nested)
    built = Layerwise(WSBD(kind(**changes), window=2), seed=0, maxiter=6)
    assert changed.minimize(energy, START).x.tolist() == built.minimize(energy, START).x.tolist()
    assert step.settings == kind().settings


def test_layerwise_takes_shared_keywords_from_a_new_step_and_keeps_its_own():
    optimizer = Layerwise(WSBD(shots=5), seed=7).set_params(step=WSBD(budget=Budget(jobs=9), seed=1))
    assert (optimizer.budget, optimizer.seed, optimizer.shots) == (Budget(jobs=9), 7, None)
    assert optimizer.set_params(step__batch_size=4).batch_size == 4


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"windw": 3}, "Did you mean 'window'"),
        ({"step__lr": 1}, "no setting step__lr"),
        ({"window": 0}, "range"),
    ],
)
def test_a_wrong_setting_is_refused_and_changes_nothing(params, message):
    optimizer = WSBD(seed=1)
    with pytest.raises(ValueError, match=message):
        optimizer.set_params(seed=2, **params)
    assert optimizer.get_params() == WSBD(seed=1).get_params()
