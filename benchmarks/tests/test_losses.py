"""The autoencoder is the tutorial's, and the weighted fits solve one problem."""

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import Statevector

from benchmarks import losses
from qiskit_wsbd import Problem


def test_the_swap_test_fails_half_as_often_as_the_trash_is_not_fresh():
    qnn, images = losses.network(2, None)
    weights = np.random.default_rng(0).random(30)
    encoder = real_amplitudes(5, reps=5).assign_parameters(weights)
    fresh = [Statevector(image).evolve(encoder).probabilities([3, 4])[0] for image in images]
    assert Problem(qnn, images, loss=losses.swap_test)(weights) == pytest.approx((1 - np.mean(fresh)) / 2)


def test_the_three_weighted_fits_agree():
    plain, model, *problems = (fit() for fit in losses.fits(2, 30, None))
    for result in problems:
        np.testing.assert_allclose(
            model.neural_network.forward([0.5, 0.5], result.x), model.predict_proba([[0.5, 0.5]]), atol=0.02
        )
    assert plain.fit_result.fun != pytest.approx(model.fit_result.fun)


def test_a_quick_run_prints_both_tables(capsys):
    losses.main(["--quick"])
    assert capsys.readouterr().out.count("\n| ---") == 2
