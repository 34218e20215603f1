"""`compare` gives every optimizer the same starts and budget, and judges the points that it would return."""

import math
from functools import partial

import numpy as np
import pytest
import scipy.optimize
from qiskit.primitives import BackendEstimatorV2
from qiskit.quantum_info import Statevector
from qiskit_algorithms import optimizers as algorithms
from qiskit_algorithms.utils import algorithm_globals
from qiskit_machine_learning import optimizers as learning
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_wsbd import WSBD, Budget, Energy, Layerwise, Prices, Problem
from qiskit_wsbd.diagnostics import compare
from tests.adapters.toys import ANSATZ, ISING, REALS, START, X, network
from tests.runners.test_foreign import Hardware
from tests.spies import SpyEstimator, counts

EXACT, NOISY = Energy(ANSATZ, ISING), Energy(ANSATZ, ISING, shots=1000)
GROUND = np.linalg.eigvalsh(ISING.to_matrix())[0]


def energy(x):
    return Statevector(ANSATZ.assign_parameters(x)).expectation_value(ISING).real


@pytest.mark.parametrize("package", [algorithms, learning])
def test_every_stock_optimizer_descends_within_the_budget(package):
    names = "AQGD CG COBYLA GSLS L_BFGS_B NELDER_MEAD NFT POWELL SLSQP SPSA TNC UMDA"
    field = [getattr(package, name)() for name in names.split()]
    field += [package.ADAM(lr=0.1), package.GradientDescent(learning_rate=0.3), WSBD(), Layerwise()]
    field.append(partial(scipy.optimize.minimize, method="BFGS"))
    found = compare(EXACT, field, budget=Budget(circuits=400), seeds=1, x0=START)
    for name, ((first, *_, last),) in found.losses.items():
        assert first == pytest.approx(energy(START))
        assert last == pytest.approx(energy(found.x[name][0]))
        assert last < first - 0.2, name
        assert found.spent[name][0].circuits <= 400


@pytest.mark.parametrize(("shots", "rows"), [(100, 8 + 1), (None, 4 + 1)])
def test_a_gradient_is_one_job_and_adam_stands_at_its_iterate(shots, rows):
    problem = Energy(ANSATZ, ISING, shots=shots)
    field = {"endless": algorithms.ADAM(lr=0.1), "ten steps": algorithms.ADAM(10, lr=0.1)}
    found = compare(problem, field, budget=Budget(jobs=10), seeds=2)
    assert counts(found.spent["endless"][0])[:2] == (10, 10 * rows * 2)
    np.testing.assert_array_equal(found.x["endless"], found.x["ten steps"])
    if not shots:
        start = np.random.default_rng(0).uniform(-np.pi, np.pi, 4)
        alone = field["ten steps"].minimize(energy, start, partial(scipy.optimize.approx_fprime, f=energy))
        np.testing.assert_allclose(found.x["endless"][0], alone.x, atol=1e-4)


@pytest.mark.parametrize("make", [algorithms.SPSA, learning.SPSA, algorithms.NFT])
def test_a_run_that_is_cut_short_stands_where_a_shorter_one_ends(make):
    gains = {} if make is algorithms.NFT else {"learning_rate": 0.2, "perturbation": 0.1}
    short = compare(EXACT, [make(maxiter=3, **gains)], budget=Budget(jobs=99), seeds=2)
    (spent, _), (ends,) = *short.spent.values(), short.x.values()
    cut = compare(EXACT, [make(**gains)], budget=Budget(jobs=spent.jobs - 1), seeds=2)
    np.testing.assert_array_equal(*cut.x.values(), ends)


def test_costs_are_what_the_primitive_ran_at_shared_prices():
    spy = SpyEstimator(default_precision=0.1, seed=np.random.default_rng(0))
    field = [WSBD(prices=Prices(job=1e-3), budget=Budget(jobs=1)), algorithms.SPSA(), algorithms.ADAM()]
    prices = Prices(job=5, circuit=0.125, shot=0)
    found = compare(Energy(ANSATZ, ISING, spy), field, budget=Budget(qpu_seconds=90), seeds=1, prices=prices)
    spent = [cost for (cost,) in found.spent.values()]
    assert tuple(np.sum([counts(cost) for cost in spent], axis=0)) == spy.counted()
    assert all(0 < cost.qpu_seconds == 5 * cost.jobs + 0.125 * cost.circuits <= 90 for cost in spent)


def test_it_repeats_and_leaves_the_users_objects_alone(tmp_path):
    steps = []
    field = [WSBD(checkpoint=tmp_path / "fit", callback=steps.append), algorithms.SPSA(), algorithms.NFT()]
    before, generator = [dict(each.settings) for each in field], algorithm_globals.random
    first, second = (compare(NOISY, field, budget=Budget(qpu_seconds=100), seeds=2, x0=START) for _ in "12")
    for name, losses in first.losses.items():
        np.testing.assert_array_equal(losses, second.losses[name])
        assert losses[0, -1] != losses[1, -1]
    assert [each.settings for each in field] == before
    assert algorithm_globals.random is generator
    assert steps
    assert not list(tmp_path.iterdir())


def test_a_problem_is_judged_exactly_over_all_samples():
    make = partial(Problem, network(EstimatorQNN), X, REALS, loss="squared_error", sample_weight=[1, 2, 3, 4])
    found = compare(make(shots=10), {"ours": WSBD()}, budget=Budget(shots=5000), seeds=2)
    np.testing.assert_allclose(found.losses["ours"][:, -1], make()(found.x["ours"]))


def test_table_plot_and_cost_to_a_loss():
    field = {"<ours> $": WSBD(), "_still": algorithms.ADAM(lr=1e-9)}
    found = compare(NOISY, field, budget=Budget(qpu_seconds=160), seeds=3)
    median = np.median(found.losses["<ours> $"], axis=0)
    assert "At 10" in str(found)
    assert f"{median[-1]:.3f} [" in str(found)
    assert "&lt;ours&gt;" in found._repr_html_()
    axes = found.plot(GROUND)
    axes.figure.canvas.draw()
    np.testing.assert_allclose(axes.lines[0].get_xydata().T, [found.costs, median - GROUND])
    assert [text.get_text() for text in axes.get_legend().get_texts()] == list(field)
    ours, still = found.cost_to(GROUND + 0.2).values()
    assert median[found.costs >= ours].max() <= GROUND + 0.2 < median[found.costs < ours][-1]
    assert still == math.inf
    with pytest.raises(ValueError, match="above a loss that was reached"):
        found.plot(0)


def test_a_real_device_is_refused_before_any_job():
    device = Hardware()
    with pytest.raises(ValueError, match="real device"):
        compare(Energy(ANSATZ, ISING, BackendEstimatorV2(backend=device)), [WSBD()], budget=Budget(jobs=9))
    assert not device.sent


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"problem": energy}, TypeError, "Give an Energy, or a Problem"),
        ({"optimizers": [algorithms.COBYLA]}, TypeError, "Give an instance"),
        ({"optimizers": [WSBD(), WSBD()]}, ValueError, "a name for each"),
        ({"optimizers": [algorithms.QNSPSA(None)]}, ValueError, "cannot be counted"),
        ({"optimizers": [learning.P_BFGS()]}, ValueError, "cannot be counted"),
        ({"budget": 600}, TypeError, "not a Budget"),
        ({"budget": Budget(seconds=5)}, ValueError, "wall time"),
        ({"budget": Budget(shots=5)}, ValueError, "exact"),
        ({"x0": [1, 2]}, ValueError, "Give 4 values"),
        ({"x0": [np.nan] * 4}, ValueError, "not finite"),
        ({"seeds": 0}, ValueError, "at least 1"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        compare(**{"problem": EXACT, "optimizers": [WSBD()], "budget": Budget(jobs=9)} | change)
