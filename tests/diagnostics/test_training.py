import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.optimize
from qiskit_algorithms.optimizers import ADAM

from qiskit_wsbd import WSBD, Energy, Layerwise
from qiskit_wsbd.diagnostics import plot_active, plot_importance, plot_loss
from tests.models import ising

ANSATZ, HAMILTONIAN, START = ising(2, layers=3)


def fit(optimizer=WSBD, step=None, maxiter=12, **settings):
    step = step or ADAM(lr=0.1)
    return optimizer(step, maxiter=maxiter, seed=0, **settings).minimize(Energy(ANSATZ, HAMILTONIAN), START)


def test_loss_is_drawn_against_the_cost_that_fits():
    for result, unit in ((fit(), "circuits"), (fit(shots=10), "qpu_seconds")):
        expected = np.column_stack([result.history.column(unit), result.history.column("loss")])
        axes = plot_loss(result)
        np.testing.assert_allclose(axes.lines[0].get_xydata(), expected)
        assert axes.get_legend() is None


def test_a_group_is_its_median_and_thirty_fits_are_one_group():
    runs = [fit(step=ADAM(lr=lr), freeze_fraction=0, maxiter=n) for lr, n in ((0.1, 6), (0.2, 6), (0.9, 2))]
    losses = [np.pad(run.history.column("loss"), (0, 6 - run.nit), "edge") for run in runs]
    for results, labels in (({"a": runs, "b": runs[0]}, ["a", "b"]), (runs * 10, ["30 fits"])):
        axes = plot_loss(results, "step")
        np.testing.assert_allclose(axes.lines[0].get_ydata(), np.median(losses, axis=0))
        assert [text.get_text() for text in axes.get_legend().get_texts()] == labels
        assert len(axes.collections) == 1


def test_dead_parameters_are_marked_and_frozen_ones_are_not():
    result = WSBD(ADAM(), maxiter=3, window=1, seed=0).minimize(Energy(ANSATZ, "IZ"), START)
    (axes,) = plot_active(result)
    assert tuple(bar.get_center()[1] for bar in axes.patches) == result.dead != ()
    assert not np.delete(result.history.masks, result.dead, axis=1).all()
    assert axes.get_legend().get_texts()[0].get_text() == "Dead"


def test_phases_are_marked():
    result = fit(Layerwise, epochs=3)
    axes = plot_loss(result, "step")
    (diamond,) = (line for line in axes.lines if line.get_marker() == "D")
    assert diamond.get_xdata() == [1 + np.argmax(result.history.column("phase"))]
    assert [text.get_text().strip() for text in axes.texts] == ["Phase I", "Phase II"]


def test_labels_stay_text():
    labels = ["_first", r"$5 \or $6"]
    results = dict(zip(labels, (fit(), fit(maxiter=1).history), strict=True))
    axes = plot_loss(results)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == labels
    panels = plot_active(results)
    assert [panel.get_title() for panel in panels] == labels
    for each in (axes, panels[0]):
        each.figure.canvas.draw()


def test_active_parameters_and_importance_are_the_historys():
    result = fit(window=2)
    _, given = plt.subplots()
    assert plot_active(result, given) == [given]
    np.testing.assert_array_equal(given.collections[0].get_array(), result.history.masks.T)
    scores = result.history.importance[1].T
    drawn = plot_importance([result])[0].collections[0].get_array()
    np.testing.assert_allclose(drawn, scores / scores.max(axis=0), rtol=1e-6)


def test_a_long_fit_pools_its_steps():
    result = fit(maxiter=800, window=1)
    pooled = plot_active(result)[0].collections[0].get_array()
    np.testing.assert_allclose(pooled.T, result.history.masks.reshape(400, 2, -1).mean(axis=1))
    assert plot_importance(result)[0].get_xlim() == (0.5, 800.5)


def test_a_scipy_result_is_one_result():
    result = scipy.optimize.minimize(Energy(ANSATZ, HAMILTONIAN), START, method=WSBD(maxiter=3).scipy_method)
    assert len(plot_active(result)) == 1


def test_bad_input():
    for wrong in (None, [], "result", {"a": 1}, {"a": []}, {"a": [1]}):
        with pytest.raises(TypeError, match="fit_result"):
            plot_loss(wrong)
    with pytest.raises(ValueError, match="no steps"):
        plot_active(fit(maxiter=0))
    with pytest.raises(ValueError, match="Did you mean 'circuits'"):
        plot_loss(fit(), "circuit")
    with pytest.raises(ValueError, match="zero throughout"):
        plot_loss(fit(), "shots")
    with pytest.raises(ValueError, match="Give 2 Matplotlib Axes"):
        plot_importance([fit(), fit()], plt.gca())


def test_without_matplotlib_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        plot_loss(fit())


def test_importing_diagnostics_loads_neither_matplotlib_nor_numba():
    code = "import sys, qiskit_wsbd.diagnostics; assert not {'matplotlib', 'numba'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
