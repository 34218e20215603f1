"""`Estimator` and `Sampler` beside Aer's and the reference primitives, through `run(pubs).result()`.

Run `python -m benchmarks.speed.primitives`, with `--quick` for a check that publishes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from time import process_time
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import EstimatorV2, SamplerV2

from qiskit_wsbd.primitives import Estimator, Sampler

from ..pages import table
from .timing import duration, ratio, run_page

# The rows in a batch, by qubits. The reference primitives, whose time is linear in them, get an eighth.
BATCHES = {4: 256, 8: 256, 12: 64, 16: 16}
# Aer's fastest setting for batches, which is not its default.
RUNTIME_BINDING = {"backend_options": {"runtime_parameter_bind_enable": True}}


def workloads(qubits: int) -> Iterator[tuple[str, QuantumCircuit, list[Any]]]:
    """A name, a circuit, and its observable if it is for an Estimator."""
    terms = [("ZZ", [q, q + 1], 1.0) for q in range(qubits - 1)] + [("X", [q], 0.7) for q in range(qubits)]
    yield "Estimator", efficient_su2(qubits), [SparsePauliOp.from_sparse_list(terms, qubits)]
    classifier = zz_feature_map(qubits, entanglement="linear").compose(real_amplitudes(qubits))
    yield "Sampler", classifier.measure_all(inplace=False), []


def row(name: str, circuit: QuantumCircuit, observable: list[Any], case: str, seconds: float) -> list[str]:
    """The times of one case, and the ratios to ours."""
    own, aer, reference = (
        (Estimator, EstimatorV2, StatevectorEstimator)
        if observable
        else (Sampler, SamplerV2, StatevectorSampler)
    )
    count = BATCHES[circuit.num_qubits] if case in ("batch", "a PUB a row") else 1
    rng = np.random.default_rng(0)

    def time(make: Callable[[], Any], rows: int) -> float:
        primitive, times = make(), []
        while len(times) < 3 or sum(times) < seconds:
            values = rng.uniform(0, 2, (rows, circuit.num_parameters))
            pubs = [(circuit, *observable, values)]
            if case == "a PUB a row":
                pubs = [(circuit, *observable, point) for point in values]
            elif case == "one row, bound":
                pubs = [(circuit.assign_parameters(values[0]), *observable)]
            elif case == "first call":
                primitive = make()
            began = process_time()
            primitive.run(pubs).result()
            times.append(process_time() - began)
        return min(times) / rows

    ours, on_aer = time(own, count), time(aer, count)
    if case == "batch":
        on_aer = min(on_aer, time(lambda: aer(options=RUNTIME_BINDING), count))
    times = on_aer, time(reference, max(1, count // 8))
    label = f"batch of {count}" if case == "batch" else case
    return [
        name,
        str(circuit.num_qubits),
        label,
        *map(duration, (ours, *times)),
        *(ratio(t / ours) for t in times),
    ]


def primitives(quick: bool) -> str:
    """Our time for a row, beside that of Aer and of the reference primitives."""
    cases = ["one row"] if quick else ["batch", "one row", "one row, bound", "a PUB a row", "first call"]
    rows = [
        row(*workload, case, 0.0 if quick else 0.15)
        for case in cases
        for qubits in ([4] if quick else BATCHES)
        for workload in workloads(qubits)
    ]
    header = [
        "Primitive",
        "Qubits",
        "Call",
        "Ours, a row",
        "Aer",
        "Reference",
        "Aer ÷ ours",
        "Reference ÷ ours",
    ]
    return table(header, rows)


if __name__ == "__main__":
    run_page("primitives", __doc__, primitives)
