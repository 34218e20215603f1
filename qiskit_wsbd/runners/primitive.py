"""Run rows of angles through the user's Estimator or Sampler."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.primitives import BackendEstimatorV2
from qiskit.quantum_info import PauliList

from ..circuits.grouping import qubit_wise_groups
from ..circuits.lowering import LoweredCircuit
from ..circuits.readout import Classes, Readout
from ..primitives.aer import in_aer_gates
from ..primitives.backends import check_isa
from .base import Capabilities, Readings, Runner, averaged
from .faults import is_too_large
from .foreign import most_circuits
from .ibm.folding import Folding
from .ibm.prices import backend_prices
from .ibm.runtime import runtime_tariff
from .jobs import Jobs
from .pubs import EstimatorPubs, SamplerPubs
from .tariff import JOB_SHOTS, SIMULATED_LEAST_SHOTS, Tariff
from .traits import (
    backend_of,
    comes_from,
    is_device,
    is_foreign,
    is_ours,
    is_reference,
    is_runtime,
    is_sampler,
)

# How often in one request a job that the service finds too large is sent again as two.
_HALVINGS = 3


class PrimitiveRunner(Runner):
    """Sends each request as one job with one PUB, or as several jobs where it is beyond a job's limits.

    Args:
        priced: Whether the user has given prices, which then say how few shots a circuit may take.
    """

    def __init__(
        self,
        circuit: LoweredCircuit,
        readout: Readout,
        jobs: Jobs,
        shots: int | None,
        rng: np.random.Generator,
        priced: bool = False,
    ) -> None:
        self._jobs, primitive = jobs, jobs.primitive
        backend: Any = backend_of(primitive)
        runtime, sampler = is_runtime(primitive), is_sampler(primitive)
        self._folding = None
        if runtime and "rzz" in circuit.circuit.count_ops() and "rx" in backend.target:
            self._folding = Folding(circuit.circuit, len(circuit.expressions))
        sent = self._folding.circuit if self._folding else circuit.circuit
        if comes_from(backend or primitive, "qiskit_aer"):
            sent = in_aer_gates(sent)
        own = is_ours(primitive)
        self._pubs = (
            SamplerPubs(sent, readout) if sampler else EstimatorPubs(sent, readout, own or bool(backend), own)
        )

        tariff: Tariff
        # Only these are known to read all the terms of a basis from the same shots.
        grouped = sampler or runtime or own or _groups_terms(primitive)
        if runtime:
            if not comes_from(
                backend, "qiskit_aer"
            ):  # Runtime's client and local mode let any circuit through
                check_isa(self._pubs.circuit, backend)
            terms = 0 if isinstance(readout, Classes) else max(map(len, readout.members), default=0)
            tariff = runtime_tariff(primitive, self._pubs.circuit, self._pubs.count_bases(), terms)
        else:
            tariff = Tariff(
                bases=1 if sampler else _circuits(readout, grouped) if backend and not own else readout.bases,
                job_shots=JOB_SHOTS if sampler or backend else math.inf,
                job_circuits=most_circuits(backend),
                prices=backend_prices(backend, self._pubs.circuit),
            )
        noise: Any = "shots" if grouped else "other" if backend else "gaussian"
        if not shots:  # another "exact" primitive follows one random branch of a reset or a measurement
            noise = "other" if circuit.branches and not own else "none"
        elif tariff.noise_factors > 1:  # zero-noise extrapolation fits each observable by itself
            noise = "other"
        billed, least = is_device(primitive), tariff.least_shots(shots or 1)
        notes: tuple[str, ...] = ()
        if not priced and is_foreign(primitive):  # its provider may refuse fewer shots, or charge no less
            least = shots or 1
            notes = (
                f"The prices of {backend.name} are not known, so every circuit takes {least:,} shots and QPU "
                "seconds are modelled as on IBM's devices. Give prices=Prices(...) to use its own.",
            )
        elif not priced and not billed:
            least = max(least, SIMULATED_LEAST_SHOTS)
        capabilities = Capabilities(
            route=type(primitive).__name__,
            shots=shots,
            least_shots=least,
            noise=noise,
            precise=not shots
            and (own or is_reference(primitive))
            and not any(gate.opaque for gate in circuit.gates),
            billed=billed,
            sends_jobs=True,
            notes=notes,
        )
        super().__init__(circuit, readout, capabilities, tariff, rng)

    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        return Readings(*self._send(angles, shots, self.tariff, self._pubs.write))

    def by_basis(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        # Each copy is a row of its own, with the number of its basis as a last column.
        row, basis = np.divmod(np.repeat(np.arange(copies.size), copies.ravel()), copies.shape[1])
        rows = np.column_stack([angles[row], basis])
        found = self._send(rows, shots, self.tariff.by_basis(), self._pubs.write_bases)
        parts = [averaged(Readings(*found[:, basis == b]), counts) for b, counts in enumerate(copies.T)]
        return Readings(*np.stack(parts, axis=2))

    def _send(
        self, rows: np.ndarray, shots: int | None, tariff: Tariff, write: Callable[..., Any]
    ) -> np.ndarray:
        """The means and variances of `rows`, as (2, rows, outputs)."""
        if not np.isfinite(rows).all():
            raise ValueError(
                "A gate angle is NaN or infinite, so the job was not sent. Check the data, the starting "
                "point and the circuit's parameter expressions, or lower the learning rate."
            )
        # Exact runs leave `rng` alone, so that they take the same path here as on the built-in simulator.
        noise = np.random.default_rng(self.rng.integers(2**63) if shots else self._jobs.meter.spent.jobs)
        order = np.arange(len(rows)) if self._jobs.seedable else noise.permutation(len(rows))
        size, passes, each = tariff.split(len(rows), shots)

        def pub(part: np.ndarray) -> Any:
            return write(self._folding.angles(part) if self._folding else part, each or None)

        found = np.zeros((2, len(rows), self.readout.size))
        halvings = 0
        for _ in range(passes):
            start = 0
            while len(part := order[start : start + size]):
                price, seed = tariff.job_price(len(part), each), int(noise.integers(1, 2**30))
                try:
                    found[:, part] += self._jobs.run(rows[part], each, pub, self._pubs.read, price, seed)
                    start += size
                except Exception as error:
                    if not is_too_large(str(error)) or len(part) == 1 or halvings == _HALVINGS:
                        raise
                    size, halvings = math.ceil(len(part) / 2), halvings + 1
                    most = max(size * tariff.bases, self.tariff.bases)
                    self.tariff = replace(self.tariff, job_circuits=most)  # later requests start this small
        return found / [[[passes]], [[passes**2]]]


def _groups_terms(estimator: Any) -> bool:
    return isinstance(estimator, BackendEstimatorV2) and estimator.options.abelian_grouping


def _circuits(readout: Any, grouped: bool) -> int:
    """The circuits that a backend runs for one row: as `BackendEstimatorV2` groups them, or one a term."""
    if grouped and len(readout.paulis):  # grouping is greedy, so the order of the terms matters
        return len(qubit_wise_groups(PauliList(sorted(readout.paulis.to_labels()))))
    return max(1, len(readout.paulis))
