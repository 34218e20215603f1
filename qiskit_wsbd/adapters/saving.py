"""A real device's primitive holds the account's credentials, so files are written without it."""

from __future__ import annotations

import copy
from typing import Any

from ..runners.traits import is_device

# Not None, which would silently stand for the simulator. The error for a wrong primitive shows this text.
_LEFT_OUT = "a real device, left out of this copy since it holds credentials"


def saved_primitive(primitive: Any) -> Any:
    """`primitive`, or for a device a text that nothing can run on."""
    return _LEFT_OUT if is_device(primitive) else primitive


def saved_network(network: Any) -> Any:
    """`network`, or a copy without the parts that hold a device."""
    held = vars(network)
    names = [name for name in ("estimator", "sampler", "gradient") if is_device(held.get(name))]
    twin = copy.copy(network) if names else network
    vars(twin).update(dict.fromkeys(names, _LEFT_OUT))
    return twin
