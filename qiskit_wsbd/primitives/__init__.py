"""V2 primitives on the built-in simulator: ideal, or with the noise of a backend.

A PUB's circuit becomes a `Template`, which is compiled once and kept in the `Cache`. `expectations` and
`samples` run it, and hand to `aer` what the simulator cannot run.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.primitives.containers.estimator_pub import EstimatorPub, EstimatorPubLike
from qiskit.primitives.containers.sampler_pub import SamplerPub, SamplerPubLike
from qiskit.providers import BackendV2

from .. import checks
from .backends import StoredBackend
from .cache import Cache
from .expectations import estimate
from .job import FinishedJob
from .samples import sample

__all__ = ["Estimator", "Sampler"]


class _Primitive:
    """What both have. A pickle holds the constructor's arguments, and neither the cache nor an account."""

    def __init__(self, backend: BackendV2 | None, seed: int | np.random.Generator | None) -> None:
        checks.optional_instance("backend", backend, BackendV2, "a backend, such as FakeFez(), or None")
        if not isinstance(seed, np.random.Generator):
            checks.optional_count("seed", seed, least=0)
        self._backend, self._rng, self._cache = backend, np.random.default_rng(seed), Cache(backend)

    @property
    def backend(self) -> BackendV2 | None:
        """The backend whose noise is simulated, if any."""
        return self._backend

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("_rng", "_cache")}
        backend = own.pop("_backend")
        return own | {"backend": backend and StoredBackend.fields(backend), "seed": self._rng}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = dict(state)
        backend, seed = own.pop("backend"), own.pop("seed")
        _Primitive.__init__(self, backend and StoredBackend(**backend), seed)
        vars(self).update(own)

    def __copy__(self) -> Self:
        """A copy shares the cache, so that a job's shards do not each compile the circuit."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        noise = f" with the noise of {self._backend.name}" if self._backend else ""
        return f"<{type(self).__name__} on the built-in simulator{noise}>"


class Estimator(_Primitive, BaseEstimatorV2):
    """Expectation values from the built-in simulator.

    A precision of 0 gives exact values. Any other takes ⌈1/precision²⌉ shots in each measurement basis, as a
    device does, and `stds` is the standard error that those shots show.

    Args:
        backend: Whose gate, relaxation and readout errors to simulate. It is never sent a job. Circuits must
            be transpiled for it.
        default_precision: For PUBs and calls that give none.
        seed: Makes the sequence of calls repeatable. Each call draws new shots.

    Example:
        >>> job = Estimator().run([(ansatz, hamiltonian, points)])
        >>> energies = job.result()[0].data.evs
    """

    def __init__(
        self,
        backend: BackendV2 | None = None,
        *,
        default_precision: float = 0.0,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        super().__init__(backend, seed)
        self.default_precision = checks.optional_amount("default_precision", default_precision) or 0.0

    def run(self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None) -> FinishedJob:
        """Simulate the PUBs, and return a job that is done."""
        precision = self.default_precision if precision is None else precision
        coerced = [EstimatorPub.coerce(pub, precision) for pub in pubs]
        return FinishedJob(estimate(coerced, self._cache, self._rng))


class Sampler(_Primitive, BaseSamplerV2):
    """Measured bits from the built-in simulator.

    Args:
        backend: Whose gate, relaxation and readout errors to simulate. It is never sent a job. Circuits must
            be transpiled for it.
        default_shots: For PUBs and calls that give none.
        seed: Makes the sequence of calls repeatable. Each call draws new shots.

    Example:
        >>> job = Sampler().run([(measured_circuit, points)], shots=4096)
        >>> counts = job.result()[0].data.meas.get_counts(0)
    """

    def __init__(
        self,
        backend: BackendV2 | None = None,
        *,
        default_shots: int = 1024,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        super().__init__(backend, seed)
        self.default_shots = checks.count("default_shots", default_shots)

    def run(self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None) -> FinishedJob:
        """Simulate the PUBs, and return a job that is done."""
        coerced = [SamplerPub.coerce(pub, self.default_shots if shots is None else shots) for pub in pubs]
        if not all(pub.circuit.cregs for pub in coerced):
            message = "A circuit has no classical register, so its result is empty. Add `measure_all()`."
            warnings.warn(message, stacklevel=2)
        return FinishedJob(sample(coerced, self._cache, self._rng))
