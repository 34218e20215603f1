"""A user's model on the built-in simulator, so that looking at it costs nothing."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import Any

import numpy as np

from .. import checks
from ..problems.objective import CircuitObjective
from ..problems.problem import CircuitProblem
from ..runners.connection import Execution


def generator(seed: Any) -> np.random.Generator:
    """The random numbers of one scan."""
    return np.random.default_rng(checks.optional_count("seed", seed, 0))


def ideal_objective(
    problem: CircuitProblem, rng: np.random.Generator, executor: Executor | None, shots: int | None = None
) -> CircuitObjective:
    """`problem` without its primitive: exact, or with `shots` and their true noise."""
    checks.optional_instance("executor", executor, Executor, "a concurrent.futures.Executor")
    return CircuitObjective.of(problem, rng=rng, **vars(Execution(shots=shots, executor=executor)))


def point(at: Any, size: int) -> np.ndarray:
    """The user's `at`, checked."""
    try:
        x = checks.start(at)
    except (TypeError, ValueError):
        x = None
    if x is None or len(x) != size:
        raise ValueError(f"at={at!r} is not a point of this model. Give {size} finite numbers.")
    return x
