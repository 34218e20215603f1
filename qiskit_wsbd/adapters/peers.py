"""Prepare one of Qiskit's own optimizers for a measured run, and leave the user's as it is."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qiskit_algorithms import optimizers
from qiskit_algorithms.utils import algorithm_globals
from qiskit_machine_learning import optimizers as learning
from qiskit_machine_learning.utils import algorithm_globals as learning_globals

from .recovery import private

# The points that VQE lets SPSA put in one job.
_GROUPED = 50


def check_peer(name: str, optimizer: Any) -> None:
    """Refuse what is no optimizer, or one whose work cannot be counted."""
    if isinstance(optimizer, type) or not (hasattr(optimizer, "minimize") or callable(optimizer)):
        raise TypeError(f"{name}: {optimizer!r} is not an optimizer. Give an instance, such as COBYLA().")
    for kind, why in (("QNSPSA", "on a sampler of its own"), ("P_BFGS", "in other processes")):
        if _is(optimizer, kind):
            raise ValueError(f"{name} runs circuits {why}, so its cost cannot be counted. Leave it out.")


def reporting(optimizer: Any, report: Callable[[np.ndarray], None]) -> tuple[Callable[..., Any], bool]:
    """The `minimize` of a copy of `optimizer`, and whether it will `report` its iterates.

    SPSA and NFT have to, since they never ask about the points that they move to.
    """
    twin = copy.copy(optimizer)
    if not hasattr(twin, "minimize"):
        return optimizer, False
    vars(twin).update({name: dict(value) for name, value in vars(twin).items() if type(value) is dict})
    if _is(twin, "SPSA"):
        # Its callback would cost an evaluation a step.
        twin.termination_checker = _both(lambda _, x, *__: report(x), copy.deepcopy(twin.termination_checker))
        twin.set_max_evals_grouped(private(twin, "_max_evals_grouped") or _GROUPED)
    elif _is(twin, "NFT"):
        keywords = private(twin, "_kwargs")
        keywords["callback"] = _both(report, keywords.get("callback"))
    return twin.minimize, _is(twin, "SPSA") or _is(twin, "NFT")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generators that Qiskit's optimizers draw from, and afterwards put them back."""
    saved = [(holder, dict(vars(holder))) for holder in (algorithm_globals, learning_globals)]
    algorithm_globals.random_seed = learning_globals.random_seed = seed
    try:
        yield
    finally:
        for holder, state in saved:
            vars(holder).update(state)


def _is(optimizer: Any, kind: str) -> bool:
    return isinstance(optimizer, (getattr(optimizers, kind), getattr(learning, kind)))


def _both(ours: Callable[..., None], theirs: Callable[..., Any] | None) -> Callable[..., Any]:
    def callback(*arguments: Any) -> Any:
        ours(*arguments)
        return theirs and theirs(*arguments)

    return callback
