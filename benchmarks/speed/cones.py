"""Time the simulation of wide circuits by light cones. Updates benchmarks/results/cones.md."""

from __future__ import annotations

from functools import partial

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import n_local
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2
from qiskit_ibm_runtime.fake_provider import FakeFez

from qiskit_wsbd import WSBD, Energy
from qiskit_wsbd.circuits.lowering import lower
from qiskit_wsbd.circuits.readout import Observables
from qiskit_wsbd.primitives import Estimator
from qiskit_wsbd.simulator import Simulator, simulator_for
from qiskit_wsbd.simulator.cones import ConeSimulator, NoisyCones
from qiskit_wsbd.simulator.density import DeviceNoise, NoisySimulator

from ..pages import table
from . import models
from .timing import best, duration, once, ratio, run_page

# Aer is timed on the shifts of this many parameters. Its time is linear in the rows.
_SHIFTED, _STEPS = 10, 200
_NO_SLOTS = np.empty(0, int)


def chain(qubits: int, entangler: str = "cz", layers: int = 2) -> tuple[QuantumCircuit, SparsePauliOp]:
    """RY, RZ and pairwise entangling layers, and a transverse-field Ising chain."""
    terms = [("ZZ", [q, q + 1], -1) for q in range(qubits - 1)] + [("X", [q], -1) for q in range(qubits)]
    circuit = n_local(qubits, ["ry", "rz"], entangler, "pairwise", reps=layers)
    return circuit, SparsePauliOp.from_sparse_list(terms, qubits)


def gradients(quick: bool) -> str:
    """A full gradient beside parameter shift on matrix product states, and a whole default fit."""
    rows = []
    for entangler in ["cz"] if quick else ["cz", "cx"]:
        qubits, steps = (16, 2) if quick else (100, _STEPS)
        circuit, operator = chain(qubits, entangler)
        x = models.start(circuit.num_parameters)
        chosen = np.linspace(0, len(x) - 1, _SHIFTED).astype(int)
        moves = np.eye(len(x))[chosen] * np.pi / 2
        pubs = [(circuit, operator, np.vstack([x, x + moves, x - moves]))]
        aer = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
        values = aer.run(pubs).result()[0].data.evs
        theirs = once(lambda: aer.run(pubs).result()) / len(values) * (2 * len(x) + 1)  # noqa: B023

        slopes = x - models.descent(1, rate=1).minimize(Energy(circuit, operator), x).x
        errors = slopes[chosen] - (values[1 : 1 + _SHIFTED] - values[1 + _SHIFTED :]) / 2
        error = np.abs([*errors, Energy(circuit, operator)(x) - values[0]]).max()
        ours = best(partial(_fit, models.descent(steps), circuit, operator), 0) / steps
        default = WSBD(seed=0, progress=False, maxiter=2 if quick else None)
        seconds = once(partial(_fit, default, circuit, operator))
        fit = f"{duration(seconds)}, {default.last_result.nit:,} steps"
        cells = duration(ours), duration(theirs), ratio(theirs / ours), f"{error:.0e}", fit
        rows.append([entangler.upper(), *cells, f"{default.last_result.fun / qubits:.4f}"])
    header = ["Entangler", "Ours", "Aer", "Lead", "Largest difference", "Whole fit", "Its energy a qubit"]
    return table(header, rows)


def widths(quick: bool) -> str:
    """Times against the number of qubits."""
    rows = []
    for qubits in [16] if quick else [30, 100, 300, 1000]:
        circuit, operator = chain(qubits)
        x, seconds, steps = models.start(circuit.num_parameters), 0 if quick else 0.3, 2 if quick else _STEPS
        first = best(lambda: Energy(circuit, operator)(x), 0)  # noqa: B023 - called at once
        energies = [partial(Energy(circuit, operator, shots=shots), x) for shots in (None, 1024)]
        calls = [min(once(energy), best(energy, seconds)) for energy in energies]  # the first call sets up
        step = best(partial(_fit, models.descent(steps), circuit, operator), 0) / steps
        rows.append([f"{qubits:,}", *map(duration, (first, *calls, step))])
    return table(["Qubits", "First call", "An energy", "With shots", "A gradient step"], rows)


def choice(quick: bool) -> str:
    """A gradient by each engine, around the width where the choice changes."""
    rows = []
    for qubits, layers in (
        [(13, 2)] if quick else [(13, 2), (13, 3), (13, 4), (16, 4), (16, 5), (16, 6), (20, 6)]
    ):
        circuit, operator = chain(qubits, layers=layers)
        lowered, readout = lower(circuit, circuit.parameters), Observables([operator])
        size = circuit.num_parameters
        job = models.start(size)[None], np.arange(size), np.ones((1, 1, 1))
        times = [
            best(partial(kind(lowered, readout).adjoint, *job), 0.1) for kind in (Simulator, ConeSimulator)
        ]
        chosen = "cones" if isinstance(simulator_for(lowered, readout), ConeSimulator) else "whole state"
        rows.append([qubits, layers, *map(duration, times), chosen])
    return table(["Qubits", "Layers", "Whole state", "Cones", "Chosen"], rows)


def device_noise(quick: bool) -> str:
    """Time under a Heron's noise, and the variance of shots over that of real ones."""
    rows, backend, rng = [], FakeFez(), np.random.default_rng(0)
    for layers in [1] if quick else [1, 2]:
        circuit, operator = _on(backend, *chain(14 if quick else 100, layers=layers))
        pubs = [(circuit, operator, rng.uniform(0, 2 * np.pi, (20, circuit.num_parameters)))]
        estimator = Estimator(backend)
        times = [best(lambda: estimator.run(pubs, precision=p).result(), 0) / 20 for p in (0, 0.03)]  # noqa: B023

        circuit, operator = _on(backend, *chain(4 if quick else 9, layers=layers))
        model = lower(circuit, circuit.parameters), Observables([operator]), DeviceNoise(backend)
        points = rng.random((20, circuit.num_parameters)) * np.linspace(0, 2 * np.pi, 20)[:, None]
        values = [dict(zip(circuit.parameters, point, strict=True)) for point in points]
        angles = np.array([[angle.bind_all(at) for angle in model[0].expressions] for at in values], float)
        real, normal = (
            kind(*model, sampled=True).shifted(angles, _NO_SLOTS, 10**9, 1, rng)[:, 1]
            for kind in (NoisySimulator, NoisyCones)
        )
        rows.append(
            [layers, *map(duration, times), f"{(normal / real).min():.3f} to {(normal / real).max():.3f}"]
        )
    return table(["Layers", "A row, exact", "A row with shots", "Variance ÷ real, 9 qubits"], rows)


def _fit(optimizer: WSBD, circuit: QuantumCircuit, operator: SparsePauliOp) -> None:
    optimizer.minimize(Energy(circuit, operator), models.start(circuit.num_parameters))


def _on(
    backend: FakeFez, circuit: QuantumCircuit, operator: SparsePauliOp
) -> tuple[QuantumCircuit, SparsePauliOp]:
    isa = transpile(circuit, backend, seed_transpiler=0)
    return isa, operator.apply_layout(isa.layout)


if __name__ == "__main__":
    run_page("cones", __doc__, gradients, widths, choice, device_noise)
