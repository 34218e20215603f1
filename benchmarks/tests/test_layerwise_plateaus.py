from functools import partial

import numpy as np
import pytest
from qiskit.quantum_info import Statevector, state_fidelity

from benchmarks import layerwise_plateaus as plateaus
from qiskit_wsbd.problems.objective import CircuitObjective


def test_the_loss_of_a_state_is_its_infidelity():
    problem, x = plateaus.state(1.0, 3, 2, np.random.default_rng(0)), np.linspace(0, 1, 12)
    target = plateaus.layers_of(3, 4).assign_parameters(np.random.default_rng(0).uniform(-1, 1, 24))
    fidelity = state_fidelity(Statevector(target), Statevector(plateaus.layers_of(3, 2).assign_parameters(x)))
    assert CircuitObjective.of(problem).for_free(x[None]).loss == pytest.approx(1 - fidelity)


def test_each_method_reports_its_best_setting_on_fresh_seeds():
    task = plateaus.Task("", partial(plateaus.state, 1.0), 2, 2, 20)
    for method, found in plateaus.compare(task).items():
        optimizer, settings = plateaus.METHODS[method]
        assert found["best"] == settings[np.sum(found["tuning"], axis=1).argmin()]
        assert found["losses"][0] == plateaus.run(task, 2, optimizer, **found["best"])
