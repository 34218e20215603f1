"""The price of a job whose PUBs someone else wrote: a host, or a user's function."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.quantum_info import PauliList

from ..circuits.grouping import qubit_wise_groups
from ..cost import Cost, Prices
from .ibm.prices import backend_prices
from .ibm.runtime import runtime_tariff
from .tariff import Tariff
from .traits import backend_of, default_shots, is_always_exact, is_ours, is_runtime, is_sampler

# A projector is measured in the basis of its Pauli.
_BASIS = str.maketrans("01+-rl", "ZZXXYY")


def quote(
    primitive: Any, pubs: Iterable[Any], prices: Prices | None = None, **options: Any
) -> tuple[Cost, Cost]:
    """The modelled cost of `primitive.run(pubs, **options)`, and the part that more rows would not raise."""
    rows, overhead = Cost(), Cost()
    for given in pubs:
        if is_sampler(primitive):
            pub = SamplerPub.coerce(given, options.get("shots"))
            shots = 0 if is_always_exact(primitive) else pub.shots or default_shots(primitive)
            circuits = pub.size
        else:
            pub = EstimatorPub.coerce(given, options.get("precision"))
            shots, circuits = default_shots(primitive, pub.precision), _circuits(primitive, pub)
        tariff = _tariff(primitive, pub.circuit)
        tariff = replace(tariff, prices=prices or tariff.prices)
        empty = tariff.job_price(0, shots or 0)
        rows += tariff.job_price(circuits, shots or 0) - empty
        overhead = max(overhead, empty, key=lambda cost: (cost.qpu_seconds, cost.jobs))
    return overhead + rows, overhead


def _tariff(primitive: Any, circuit: Any) -> Tariff:
    """The tariff with one circuit to a row."""
    if is_runtime(primitive):
        return runtime_tariff(primitive, circuit, 1, 0)
    return Tariff(bases=1, prices=backend_prices(backend_of(primitive), circuit))


def _circuits(estimator: Any, pub: EstimatorPub) -> int:
    """One for each row of parameters, and each basis of the observables that are paired with that row."""
    numbered = (np.arange(part.size).reshape(part.shape) for part in (pub.parameter_values, pub.observables))
    paired: dict[int, list[int]] = {}
    for row, observable in np.broadcast(*numbered):
        paired.setdefault(row, []).append(observable)
    observables, total = pub.observables.ravel().tolist(), 0
    for indices, rows in Counter(map(tuple, paired.values())).items():
        terms = dict.fromkeys(label.translate(_BASIS) for i in indices for label in observables[i])
        # Grouping is greedy, so the order matters. Runtime keeps it, and Qiskit's own Estimators sort.
        labels = [label for label in (terms if is_runtime(estimator) else sorted(terms)) if label.strip("I")]
        total += rows * max(1, _bases(tuple(labels)) if _groups(estimator) else len(labels))
    return total


def _groups(estimator: Any) -> bool:
    """Whether it measures commuting terms together. Another provider's may run a circuit for each."""
    if is_runtime(estimator) or is_ours(estimator) or backend_of(estimator) is None:
        return True
    return bool(getattr(getattr(estimator, "options", None), "abelian_grouping", False))


@lru_cache(maxsize=256)
def _bases(labels: tuple[str, ...]) -> int:
    return len(qubit_wise_groups(PauliList(list(labels)))) if labels else 0
