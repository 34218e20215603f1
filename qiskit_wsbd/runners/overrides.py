"""Give one job a seed, a tag or a time limit of its own, and leave the user's primitive as it was found.

An integer seed restarts a primitive's generator for each job, or even each row, which turns noise into a
fixed bias. A tag is how a job is found again when the reply to its submission is lost.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorEstimator, StatevectorSampler

from .traits import comes_from, is_device, is_ours, is_runtime, is_sampler

# IBM refuses a job with more.
_MOST_TAGS = 8

# Fits in several threads may share a primitive, and must not restore each other's overrides.
_locks: WeakValueDictionary[int, RLock] = WeakValueDictionary()


def seeded(primitive: Any, seed: int) -> dict[str, Any]:
    """The attributes that make `primitive` draw its noise from `seed`. Empty if it has no known seed."""
    if isinstance(primitive, StatevectorEstimator | StatevectorSampler):
        return {"_seed": np.random.default_rng(seed)}
    if is_ours(primitive):
        return {"_rng": np.random.default_rng(seed)}
    if comes_from(primitive, "qiskit_aer"):
        if is_sampler(primitive):
            return {"_seed": seed}
        return _option(primitive, run_options={**primitive.options.run_options, "seed_simulator": seed})
    if is_device(primitive):
        return {}
    if isinstance(primitive, BackendEstimatorV2 | BackendSamplerV2):
        return _option(primitive, seed_simulator=seed)
    if is_runtime(primitive):
        return _option(primitive, simulator=_changed(primitive.options.simulator, seed_simulator=seed))
    return {}


def can_tag(primitive: Any) -> bool:
    """Whether the user's own job tags leave room for one more."""
    return len(primitive.options.environment.job_tags or ()) < _MOST_TAGS


def tagged(primitive: Any, tag: str, seconds: int | None) -> dict[str, Any]:
    """The attributes that make a Runtime primitive add `tag` to a job, and stop it after `seconds`."""
    changes: dict[str, Any] = {"max_execution_time": seconds} if seconds else {}
    if can_tag(primitive):
        environment = primitive.options.environment
        changes["environment"] = _changed(environment, job_tags=[*(environment.job_tags or ()), tag])
    return _option(primitive, **changes)


@contextmanager
def overridden(primitive: Any, attributes: dict[str, Any]) -> Iterator[None]:
    """Set `attributes` for a while. A copy would not do: a subclass may keep counts on itself."""
    if not attributes:
        yield
        return
    with _locks.setdefault(id(primitive), RLock()):
        original = {name: vars(primitive)[name] for name in attributes}
        try:
            vars(primitive).update(attributes)
            yield
        finally:
            vars(primitive).update(original)


def _option(primitive: Any, **changes: Any) -> dict[str, Any]:
    return {"options" if "options" in vars(primitive) else "_options": _changed(primitive.options, **changes)}


def _changed(options: Any, **changes: Any) -> Any:
    options = copy.copy(options)
    for name, value in changes.items():
        setattr(options, name, value)
    return options
