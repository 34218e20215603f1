import copy
import io
import logging
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from qiskit_algorithms.optimizers import ADAM, COBYLA, SPSA, Optimizer
from qiskit_algorithms.utils import algorithm_globals
from qiskit_machine_learning.optimizers import Optimizer as LearningOptimizer

from qiskit_wsbd import WSBD, Budget, Energy, Move
from qiskit_wsbd.training import progress
from tests.models import ising
from tests.spies import SpyEstimator, counts

ANSATZ, HAMILTONIAN, START = ising(2)
ENERGY = Energy(ANSATZ, HAMILTONIAN)


def test_it_is_an_optimizer_of_both_packages_and_not_callable():
    assert isinstance(WSBD(), Optimizer)
    assert isinstance(WSBD(), LearningOptimizer)
    assert not callable(WSBD())


def test_a_seed_repeats_a_noisy_run_also_on_one_object():
    optimizer = WSBD(shots=100, maxiter=20, seed=3)
    first, second = (optimizer.minimize(ENERGY, START) for _ in range(2))
    assert first.x.tolist() == second.x.tolist()
    assert first.cost == second.cost
    assert WSBD(shots=100, maxiter=20, seed=4).minimize(ENERGY, START).x.tolist() != first.x.tolist()


def test_without_a_seed_qiskits_global_one_is_followed(monkeypatch):
    monkeypatch.setattr(algorithm_globals, "_random_seed", 5)
    first, second = (WSBD(shots=100, maxiter=5).minimize(ENERGY, START).x.tolist() for _ in range(2))
    assert first == second


@pytest.mark.parametrize("step", [None, ADAM(), SPSA(blocking=True)])
@pytest.mark.parametrize("limit", [{"jobs": 7}, {"circuits": 200}, {"shots": 20_000}, {"qpu_seconds": 20}])
def test_no_limit_is_passed_and_the_cost_is_what_was_sent(step, limit):
    spy = SpyEstimator(default_precision=0.1)
    result = WSBD(step, budget=Budget(**limit), seed=0).minimize(Energy(ANSATZ, HAMILTONIAN, spy), START)
    ((unit, most),) = limit.items()
    assert result.stop_reason == "budget"
    assert most / 2 < getattr(result.cost, unit) <= most
    assert spy.counted() == counts(result.cost)


def test_a_budget_of_seconds_ends_the_fit():
    result = WSBD(ADAM(), budget=Budget(seconds=1e-9)).minimize(ENERGY, START)
    assert (result.nit, result.stop_reason) == (1, "budget")


def test_maxiter_overrides_the_steps_own_and_automatic_stopping():
    assert WSBD(ADAM(maxiter=3), maxiter=7).minimize(ENERGY, START).nit == 7
    long = WSBD(maxiter=400, seed=0).minimize(ENERGY, START)
    assert long.nit == 400
    assert long.fun == pytest.approx(-np.sqrt(5))


def test_maxiter_zero_returns_the_start_and_its_loss():
    result = WSBD(maxiter=0).minimize(ENERGY, list(START))
    assert (result.x.tolist(), result.nit, result.cost.jobs) == (START.tolist(), 0, 1)
    assert result.fun == pytest.approx(ENERGY(START))


def test_a_callback_stops_the_fit_only_with_true():
    optimizer = WSBD(ADAM(), callback=lambda record: record.step == 4 or "a plot")
    result = optimizer.minimize(ENERGY, START)
    assert (result.nit, result.stop_reason) == (4, "callback")
    assert optimizer.callback is None
    assert optimizer.last_result is result


def test_an_interrupt_keeps_the_progress():
    def interrupt(record):
        assert optimizer.last_result.stop_reason == "running"
        if record.step == 3:
            raise KeyboardInterrupt

    optimizer = WSBD(ADAM(), callback=interrupt)
    with pytest.raises(KeyboardInterrupt, match="last_result"):
        optimizer.minimize(ENERGY, START)
    assert optimizer.last_result.stop_reason == "interrupted"
    assert optimizer.last_result.x.tolist() == WSBD(ADAM(), maxiter=3).minimize(ENERGY, START).x.tolist()


@pytest.mark.parametrize("shots", [None, 500])
def test_bounds_wrap_a_full_turn_and_project_the_rest(shots):
    free = WSBD(seed=0, shots=shots).minimize(ENERGY, START)
    wrapped = WSBD(seed=0, shots=shots).minimize(ENERGY, START, bounds=[(10, 10 + 2 * np.pi)] * 8)
    assert ((wrapped.x >= 10) & (wrapped.x <= 10 + 2 * np.pi)).all()
    assert ENERGY(wrapped.x) == pytest.approx(ENERGY(free.x))
    narrow = WSBD(seed=0, shots=shots).minimize(ENERGY, START, bounds=[(-0.2, 0.2)] * 8)
    assert np.abs(narrow.x).max() <= 0.2
    assert ENERGY(narrow.x) < ENERGY(np.clip(START, -0.2, 0.2))


def test_settings_rebuild_the_optimizer():
    optimizer = WSBD.paper(maxiter=5, seed=1, budget=Budget(jobs=9), callback=id)
    assert WSBD(**optimizer.settings).settings == optimizer.settings
    assert copy.deepcopy(optimizer).settings["callback"] is id
    assert repr(WSBD(window=4, budget=Budget(jobs=9))) == "WSBD(window=4, budget=Budget(jobs=9))"


def test_a_pickle_holds_only_public_names():
    optimizer = WSBD(
        SPSA(last_avg=2), maxiter=5, seed=1, budget=Budget(jobs=99), callback=lambda record: None
    )
    result = optimizer.minimize(ENERGY, START)
    data = pickle.dumps(optimizer)
    names = {
        text for _, text, _ in pickletools.genops(data) if isinstance(text, str) and "qiskit_wsbd" in text
    }
    assert names == {"qiskit_wsbd"}
    loaded = pickle.loads(data)
    assert repr(loaded.last_result) == repr(result)
    assert loaded.minimize(ENERGY, START).x.tolist() == result.x.tolist()


def test_the_history_is_a_table_and_long_ones_thin_their_scores():
    result = WSBD(ADAM(), maxiter=1500, seed=0).minimize(ENERGY, START)
    table = pd.DataFrame(result.history)
    assert table["step"].tolist() == list(range(1, 1501))
    assert table["loss"].tolist() == result.history.column("loss").tolist()
    assert table["loss"][0] == pytest.approx(ENERGY(START))
    assert table["active"][1499].tolist() == np.flatnonzero(result.history.masks[-1]).tolist()
    steps, scores = result.history.importance
    assert steps.tolist() == list(range(1, 1501, 4))
    assert scores.shape == (375, 8)


def test_scipy_minimize_takes_it_as_a_method():
    seen = []
    result = scipy.optimize.minimize(ENERGY, START, method=WSBD(seed=0).scipy_method, callback=seen.append)
    assert result.success
    assert result.fun == pytest.approx(-np.sqrt(5), abs=1e-4)
    assert result.cost.shots == 0 < result.cost.jobs == len(seen) + 1


def test_scipy_arguments_options_and_bounds_are_honoured():
    result = scipy.optimize.minimize(
        lambda x, center: ((x - center) ** 2).sum(),
        [0.0, 0.0],
        args=(2.0,),
        method=WSBD().scipy_method,
        bounds=scipy.optimize.Bounds(-1, [1, 3]),
        options={"maxiter": 30},
    )
    assert result.nit == 30
    np.testing.assert_allclose(result.x, [1, 2], atol=1e-5)


@pytest.mark.parametrize(
    ("terminal", "setting", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_the_bar_shows_in_a_terminal_but_not_in_a_pipe(terminal, setting, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    WSBD(ADAM(), maxiter=30, progress=setting).minimize(ENERGY, START)
    assert ("50% active" in stream.getvalue()) == shown
    assert bool(stream.getvalue()) == shown


def test_a_fit_is_logged(caplog):
    with caplog.at_level(logging.INFO, "qiskit_wsbd"):
        WSBD(maxiter=2).minimize(ENERGY, START)
    assert "stopped after 2 steps" in caplog.text


def test_importing_leaves_the_heavy_packages_alone():
    heavy = {"numba", "qiskit_aer", "qiskit_ibm_runtime", "matplotlib", "dask", "sklearn", "torch"}
    code = f"import sys, qiskit_wsbd; print(sorted({heavy} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"freeze_fraction": 1}, ValueError, "freeze_fraction=1 is out of range"),
        ({"freeze_fraction": float("nan")}, ValueError, "freeze_fraction=nan"),
        ({"window": 0}, ValueError, "window=0"),
        ({"maxiter": 2.5}, TypeError, "maxiter=2.5"),
        ({"shots": True}, TypeError, "shots=True"),
        ({"score": "fischer"}, ValueError, "Did you mean 'fisher'"),
        ({"max_iter": 3}, TypeError, "Did you mean 'maxiter'"),
        ({"budget": 600}, TypeError, r"budget=600.*Budget\(qpu_seconds"),
        ({"simulator": "aer"}, TypeError, "simulator='aer'"),
        ({"step": COBYLA()}, TypeError, "GradientDescent, ADAM or SPSA"),
        ({"step": ADAM}, TypeError, "an instance"),
        ({"step": ADAM(lr=-1)}, ValueError, "lr=-1"),
        ({"step": SPSA(learning_rate=0.1)}, ValueError, "both or neither"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        WSBD(**settings)


@pytest.mark.parametrize("limits", [{}, {"jobs": 0}, {"shots": float("inf")}, {"seconds": "1"}])
def test_bad_budgets_are_named(limits):
    with pytest.raises((ValueError, TypeError), match="Budget"):
        Budget(**limits)


@pytest.mark.parametrize(
    ("settings", "call", "message"),
    [
        ({}, {"x0": START[:3]}, "3"),
        ({}, {"x0": [np.nan, *START[1:]]}, r"x0\[0\]=nan"),
        ({}, {"x0": START.reshape(2, 4)}, "shape"),
        ({}, {"x0": START, "bounds": [(0, 1)]}, "one .low, high. pair"),
        ({}, {"x0": START, "bounds": [(1, 0)] * 8}, r"bounds\[0\]"),
        ({"budget": Budget(jobs=1)}, {"x0": START}, "jobs=1 is too small"),
        ({"budget": Budget(circuits=5)}, {"x0": START}, "circuits=5 is too small"),
    ],
)
def test_a_bad_call_sends_nothing(settings, call, message):
    spy = SpyEstimator()
    with pytest.raises(ValueError, match=message):
        WSBD(**settings).minimize(Energy(ANSATZ, HAMILTONIAN, spy), **call)
    assert not spy.jobs


def test_set_options_takes_effect():
    optimizer = WSBD(seed=0)
    optimizer.set_options(maxiter=3)
    assert optimizer.minimize(ENERGY, START).nit == 3


def test_a_budget_that_cannot_bind_does_not_lift_the_limit_on_steps():
    class Idle:
        def init(self, objective):
            return {}

        def move(self, state, probe):
            loss, gradient = probe.gradient()
            return Move(0 * gradient, gradient, loss)

    assert WSBD(Idle(), budget=Budget(shots=100)).minimize(ENERGY, START).nit == 1000


def test_going_on_from_a_noisy_fit_does_not_undo_it():
    ansatz, hamiltonian, start = ising(4, layers=2)
    energy, rises = Energy(ansatz, hamiltonian), []
    for seed in range(5):
        optimizer = WSBD(shots=1000, maxiter=100, seed=seed)
        first = optimizer.minimize(energy, start).x
        optimizer.set_options(maxiter=6)
        rises.append(energy(optimizer.minimize(energy, first).x) - energy(first))
    assert np.median(rises) < 0.01
