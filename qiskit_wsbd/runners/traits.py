"""What can be told about a primitive without running it, and without importing its package."""

from __future__ import annotations

import inspect
import math
from numbers import Real
from typing import Any

from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2, StatevectorEstimator, StatevectorSampler
from qiskit.providers import BackendV2

from ..primitives import Estimator, Sampler
from ..primitives.expectations import shots_for
from ..simulator.density import DeviceNoise

_QML = "qiskit_machine_learning.primitives"
_SIMULATED_BACKENDS = (
    "qiskit_aer",
    "qiskit.providers.basic_provider",
    "qiskit.providers.fake_provider",
    "qiskit_ibm_runtime.fake_provider",
)
# For primitives that do not tell their default: Runtime's, and for a Sampler the reference one's.
_RUNTIME_SHOTS = 4096
_USUAL_SHOTS = 1024

# Not None, which would silently stand for the simulator. The error for a wrong primitive shows this text.
LEFT_OUT = "a real device, left out of this copy since it holds credentials"


def comes_from(instance: object, *packages: str) -> bool:
    """Whether the class of `instance`, or one of its bases, is defined in one of `packages`."""
    prefixes = tuple(f"{package}." for package in packages)
    return any(f"{base.__module__}.".startswith(prefixes) for base in type(instance).__mro__)


def is_sampler(primitive: Any) -> bool:
    """True for a Sampler and False for an Estimator.

    Raises:
        TypeError: If it is neither.
    """
    if not isinstance(primitive, BaseSamplerV2 | BaseEstimatorV2):
        raise TypeError(
            f"The primitive {primitive!r} is not a V2 Estimator or Sampler. Pass an instance of one, "
            "such as StatevectorEstimator() or qiskit_ibm_runtime.Sampler(backend)."
        )
    return isinstance(primitive, BaseSamplerV2)


def is_reference(primitive: Any) -> bool:
    """Whether it is exactly one of the ideal reference classes. A subclass may do anything."""
    kind = type(primitive)
    return kind in (StatevectorEstimator, StatevectorSampler) or kind.__module__.startswith(_QML)


def is_built_in(primitive: Any) -> bool:
    """Whether it is exactly this package's Estimator or Sampler, whose work a runner may do directly."""
    return type(primitive) in (Estimator, Sampler)


def is_ours(primitive: Any) -> bool:
    """Whether it is this package's Estimator or Sampler or a subclass: exact, or with real shots."""
    return isinstance(primitive, Estimator | Sampler)


def noise_of(primitive: Any) -> DeviceNoise | None:
    """The device noise that this package's Estimator or Sampler simulates, if any."""
    return primitive._cache.noise if is_ours(primitive) else None


def saved_primitive(primitive: Any) -> Any:
    """`primitive` as a file may hold it. A real device's holds the account's credentials, and is left out."""
    return LEFT_OUT if is_device(primitive) else primitive


def is_runtime(primitive: Any) -> bool:
    """Whether it is one of IBM Runtime's primitives, in local mode or not."""
    return comes_from(primitive, "qiskit_ibm_runtime")


def is_always_exact(primitive: Any) -> bool:
    """Whether it ignores any shots and precision, as the QML primitives do by default."""
    return bool(getattr(primitive, "_exact_mode", False)) and not is_device(primitive)


def backend_of(primitive: Any) -> BackendV2 | None:
    """The backend that it samples or imitates, whether it shows it, hides it or wraps a primitive with it."""
    return _holding(primitive)[1]


def _holding(primitive: Any) -> tuple[Any, BackendV2 | None]:
    """The outermost layer that has a backend, and that backend."""
    for layer in _layers(primitive):
        if comes_from(layer, "qiskit_aer"):  # Aer's primitives hold a simulator, but only as their engine
            break
        shown = getattr(layer, "backend", None)
        for held in (shown() if callable(shown) else shown, *_attributes(layer)):
            if isinstance(held, BackendV2):
                return layer, held
    return None, None


def is_device(primitive: Any) -> bool:
    """Whether it runs on real, billed hardware. Any backend that is not a known simulator counts."""
    holder, backend = _holding(primitive)
    if backend is None or is_ours(holder) or type(backend).__name__ == "BraketLocalBackend":
        return False
    return not comes_from(backend, *_SIMULATED_BACKENDS)


def is_foreign(primitive: Any) -> bool:
    """Whether it is billed, by rules that are not known here: it is on a device, but not IBM Runtime's."""
    return is_device(primitive) and not is_runtime(primitive)


def default_shots(primitive: Any, precision: float | None = None) -> int | None:
    """The shots that a circuit takes if `run` is given this precision, or none. None means exact."""
    if is_always_exact(primitive):
        return None
    if is_sampler(primitive):
        usual = _RUNTIME_SHOTS if is_runtime(primitive) else _USUAL_SHOTS
        return int(_default(primitive, "shots") or usual)
    # A backend cannot be exact, so a network's precision of 0 leaves the choice to the primitive.
    holder, backend = _holding(primitive)
    sampling = backend is not None and not is_ours(holder)
    if precision is None or (precision == 0 and sampling):
        if shots := _default(primitive, "shots"):
            return int(shots)
        precision = _default(primitive, "precision")
    if precision:
        return shots_for(precision)
    return None if precision == 0 and not sampling else _RUNTIME_SHOTS


def precision_for(shots: int) -> float:
    """The precision that Estimators, which take ⌈1/precision²⌉ shots, turn into exactly `shots`."""
    precision = 1 / math.sqrt(shots)
    while math.ceil(1 / precision**2) > shots:
        precision = math.nextafter(precision, math.inf)
    return precision


def _default(primitive: Any, name: str) -> Any:
    """Its default "shots" or "precision": an attribute, an option or the default of `run`. None if hidden."""
    for layer in _layers(primitive):
        shown = [
            getattr(owner, f"default_{name}", None) for owner in (layer, getattr(layer, "options", None))
        ]
        argument = inspect.signature(layer.run).parameters.get(name)
        for value in (*shown, argument and argument.default):
            if isinstance(value, Real):
                return value
    return None


def _layers(primitive: Any) -> list[Any]:
    """The primitive, and those that it wraps, outermost first."""
    layers = [] if isinstance(primitive, type) else [primitive]  # `is_sampler` refuses a class clearly
    for layer in layers:
        for held in _attributes(layer):
            if isinstance(held, BaseEstimatorV2 | BaseSamplerV2) and not any(held is seen for seen in layers):
                layers.append(held)
    return layers


def _attributes(instance: Any) -> list[Any]:
    return list(getattr(instance, "__dict__", {}).values())
