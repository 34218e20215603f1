"""A real device's primitive holds the account's credentials, so files are written without it."""

from __future__ import annotations

import copy
from typing import Any

from ..runners.traits import is_device

# Not None, which would silently stand for the simulator. The error for a wrong primitive shows this text.
_LEFT_OUT = "a real device, left out of this copy since it holds credentials"
_RUNNING = ("estimator", "sampler", "gradient")


def saved_primitive(primitive: Any) -> Any:
    """`primitive`, or for a device a text that nothing can run on."""
    return _LEFT_OUT if is_device(primitive) else primitive


def saved_network(network: Any) -> Any:
    """`network`, or a copy without the parts that hold a device or that Qiskit makes unpicklable."""
    held = vars(network)
    changes: dict[str, Any] = {name: _LEFT_OUT for name in _RUNNING if is_device(held.get(name))}
    if getattr(held.get("_interpret"), "__qualname__", "").startswith("SamplerQNN.set_interpret"):
        changes["_interpret"] = int  # in place of the default, an identity that is a local function
    twin = copy.copy(network) if changes else network
    vars(twin).update(changes)
    return twin
