"""Training under FakeFez's noise: `python -m benchmarks.speed.device_noise [fits | steps] [--quick]`.

The tables go to benchmarks/results/device_noise.md. Times are CPU times, summed over threads.
"""

import time
from functools import cache, partial

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime.fake_provider import FakeFez
from qiskit_machine_learning.algorithms import VQC

from qiskit_wsbd import WSBD, Energy, accelerate
from qiskit_wsbd.primitives import Estimator, Sampler
from qiskit_wsbd.simulator.density import DeviceNoise

from ..devices import digits, transpiler
from ..pages import table
from .models import data, descent, ising, start
from .timing import cpu, duration, ratio, run_page

SHOTS, SAMPLES = 1024, 4
FEATURE_MAPS = {"`z_feature_map`": partial(z_feature_map, reps=1), "`zz_feature_map`": zz_feature_map}
METHODS = {
    "density matrix": {"method": "density_matrix"},
    "statevector": {"method": "statevector"},
    "shot branching": {"method": "statevector", "shot_branching_enable": True},
    "matrix product state": {"method": "matrix_product_state"},
}
fez = cache(FakeFez)


def classifier(feature_map, optimizer):
    ansatz = real_amplitudes(feature_map.num_qubits)
    return VQC(
        feature_map=feature_map,
        ansatz=ansatz,
        sampler=Sampler(fez(), default_shots=SHOTS, seed=0),
        pass_manager=transpiler(fez()),
        initial_point=start(ansatz.num_parameters),
        optimizer=optimizer,
    )


def our_step(name, qubits):
    """The median time of a full-gradient step after the first, the model's circuit, and the step's rows."""
    marks = []
    optimizer = descent(4, callback=lambda record: marks.append(time.process_time()))
    if name in FEATURE_MAPS:
        feature_map = FEATURE_MAPS[name](qubits)
        circuit = feature_map.compose(real_amplitudes(qubits))
        result = classifier(feature_map, optimizer).fit(*data(SAMPLES, qubits)).fit_result
    else:
        circuit = efficient_su2(qubits)
        energy = Energy(circuit, ising(qubits), Estimator(fez()), pass_manager=transpiler(fez()), shots=SHOTS)
        result = optimizer.minimize(energy, start(circuit.num_parameters))
    assert result.route == "built-in simulator", result.notes
    circuits = result.history[-1].cost.circuits - result.history[-2].cost.circuits
    return np.median(np.diff(marks)), circuit, circuits // (1 if name in FEATURE_MAPS else 2)


def aer_step(circuit, rows, seconds):
    """Aer's fastest method and its time for `rows`, extrapolated from as many as take about `seconds`."""
    isa = transpiler(fez()).run(circuit.measure_all(inplace=False))
    model = DeviceNoise(fez()).aer_model(isa.find_bit(qubit).index for i in isa.data for qubit in i.qubits)
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (rows, isa.num_parameters))

    def run(method, count, shots=SHOTS):
        options = {**METHODS[method], "noise_model": model, "max_parallel_threads": 1}
        sampler = SamplerV2(options={"backend_options": options})
        return cpu(lambda: sampler.run([(isa, angles[:count])], shots=shots).result())

    fastest, *others = METHODS
    one = min(run(fastest, 1) for _ in range(2))
    for method in others:  # these simulate shot by shot, so one that is slower with fewer shots is out
        if all((found := run(method, 1, shots)) < one for shots in (4, 16, 64, 256, SHOTS)):
            fastest, one = method, found
    count = min(rows, max(3, int(seconds / one)))
    return fastest, one + (run(fastest, count) - one) * (rows - 1) / (count - 1)


def steps(quick):
    """One step of gradient descent, beside Aer on the same rows."""
    lines = []
    for name in (*FEATURE_MAPS, "Ising energy"):
        for qubits in (2,) if quick else (2, 4, 8, 10):
            ours, circuit, rows = our_step(name, qubits)
            method, theirs = aer_step(circuit, rows, 0.1 if quick else 4)
            lines.append([name, qubits, rows, duration(ours), duration(theirs), method, ratio(theirs / ours)])
    return table(["Model", "Qubits", "Rows", "Built-in", "Aer", "Aer's fastest method", "Speed-up"], lines)


def fits(quick):
    """Whole fits of the default optimizer."""
    qubits, lines = 2 if quick else 8, []
    train, test, labels, truth = digits(qubits)
    for name in FEATURE_MAPS:
        model = classifier(FEATURE_MAPS[name](qubits), WSBD(seed=0, maxiter=3 if quick else None))
        seconds, result = cpu(partial(model.fit, train, labels)), model.fit_result
        spent = [
            result.nit,
            result.stop_reason,
            f"{result.cost.circuits:,}",
            f"{result.cost.qpu_seconds:,.0f}",
        ]
        lines.append([name, duration(seconds), *spent, f"{accelerate(model).score(test, truth):.0%}"])
    return table(["Feature map", "Time", "Steps", "Stop", "Circuits", "Modelled QPU s", "Accuracy"], lines)


if __name__ == "__main__":
    run_page("device_noise", __doc__, fits, steps)
