"""An Estimator's PUBs: which rows meet which observables, and their values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit.primitives import DataBin, PubResult
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from ..circuits.readout import Observables
from ..simulator.arrays import NO_SLOTS
from . import aer
from .cache import Cache
from .templates import Rows

# Rows that each have observables of their own share a compilation, for about this many exact values.
_SHARED_OBSERVABLES = 32
# A projector on n qubits is a sum of 2**n Paulis.
_WIDEST_PROJECTOR = 16
# Shots are counted in 64 bits.
_LEAST_PRECISION = 1e-9


def shots_for(precision: float) -> int:
    """⌈1/precision²⌉, or 0 for exact values."""
    # The margin keeps a rounding error in 1/√1000 from asking for 1001 shots.
    return math.ceil((1 - 1e-12) / precision**2) if precision else 0


def estimate(pubs: Sequence[EstimatorPub], cache: Cache, rng: np.random.Generator) -> list[PubResult]:
    """The result of each PUB."""
    return [_estimate(pub, rows, cache, rng) for pub, rows in zip(pubs, cache.rows(pubs), strict=True)]


def _estimate(pub: EstimatorPub, rows: Rows, cache: Cache, rng: np.random.Generator) -> PubResult:
    observables = pub.observables.sparse_observables_array().ravel()
    keys = [_key(observable) for observable in observables]
    if pub.precision and not pub.precision >= _LEAST_PRECISION:
        raise ValueError(
            f"precision={pub.precision} is out of range. Give at least 1e-9, or 0 for exact values."
        )
    shots = shots_for(pub.precision)
    metadata = {
        "target_precision": pub.precision,
        "shots": shots,
        "circuit_metadata": pub.circuit.metadata,
        "simulator": "built-in",
    }
    found = np.empty((2, pub.size))
    for places, some_rows, some, cells in _blocks(pub, keys, 1 if shots else _SHARED_OBSERVABLES):
        block = rows._replace(values=rows.values[some_rows])

        def readout(some: Any = some) -> Observables:
            return Observables([_paulis(observables[i]) for i in some])

        simulator = cache.simulator(rows.template, tuple([keys[i] for i in some]), readout, bool(shots))
        if isinstance(simulator, str):
            values, taken = aer.expectations(block, readout(), shots, cache.noise, rng)
            metadata |= {"shots": taken, "simulator": "Aer", "reason": simulator}
        else:
            values = simulator.shifted(block.angles(), NO_SLOTS, shots, 1, rng)[:, :, 0].swapaxes(0, 1)
        found[:, places] = values.reshape(2, -1)[:, cells]
    evs, stds = found[0].reshape(pub.shape), np.sqrt(found[1]).reshape(pub.shape)
    return PubResult(DataBin(evs=evs, stds=stds, shape=pub.shape), metadata)


def _blocks(pub: EstimatorPub, keys: list[Any], most: int) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Cut a PUB into blocks, each some rows by some observables, without changing the order of the work.

    A block is: its places in the flat result, its rows, its observables, and the cell that fills each place.
    """
    if not pub.size:
        return
    if len(keys) == 1:
        yield slice(None), slice(None), [0], slice(None)
        return
    numbered = (np.arange(part.size).reshape(part.shape) for part in (pub.parameter_values, pub.observables))
    row, observable = np.broadcast_arrays(*numbered)
    # Along axes where both vary, rows and observables are paired. Along the others, each meets each.
    paired = [axis for axis in range(pub.ndim) if row.strides[axis] and observable.strides[axis]]
    places = np.moveaxis(np.arange(pub.size).reshape(pub.shape), paired, range(len(paired)))
    places = places.reshape(math.prod(pub.shape[axis] for axis in paired), -1)
    first: dict[Any, int] = {}
    row, observable = (
        row.ravel(),
        np.array([first.setdefault(k, i) for i, k in enumerate(keys)])[observable.ravel()],
    )
    alike: dict[bytes, list[np.ndarray]] = {}
    for pairs in places:
        alike.setdefault(observable[pairs].tobytes(), []).append(pairs)
    groups = [np.concatenate(group) for group in alike.values()]
    step = max(1, most * len(places) // len(keys))
    for start in range(0, len(groups), step):
        block = np.concatenate(groups[start : start + step])
        (rows, down), (some, across) = (np.unique(n[block], return_inverse=True) for n in (row, observable))
        yield block, rows, some, down * len(some) + across


def _key(observable: SparseObservable) -> tuple[bytes, ...]:
    parts = observable.coeffs, observable.bit_terms, observable.indices, observable.boundaries
    return tuple([part[:].tobytes() for part in parts])


def _paulis(observable: SparseObservable) -> SparsePauliOp:
    projectors = np.cumsum(np.append(0, observable.bit_terms[:] > SparseObservable.BitTerm.Y))
    if (widest := np.diff(projectors[observable.boundaries[:]]).max(initial=0)) > _WIDEST_PROJECTOR:
        raise ValueError(
            f"An observable projects on {widest} qubits, and the most is {_WIDEST_PROJECTOR}. Count the "
            "outcomes of a Sampler instead."
        )
    return SparsePauliOp.from_sparse_observable(observable)
