"""A network as a file may hold it."""

from __future__ import annotations

import copy
from typing import Any

from ..runners.traits import LEFT_OUT, is_device

_RUNNING = ("estimator", "sampler", "gradient")


def saved_network(network: Any) -> Any:
    """`network`, or a copy without the parts that hold a device or that Qiskit makes unpicklable."""
    held = vars(network)
    changes: dict[str, Any] = {name: LEFT_OUT for name in _RUNNING if is_device(held.get(name))}
    if getattr(held.get("_interpret"), "__qualname__", "").startswith("SamplerQNN.set_interpret"):
        changes["_interpret"] = int  # in place of the default, an identity that is a local function
    twin = copy.copy(network) if changes else network
    vars(twin).update(changes)
    return twin
