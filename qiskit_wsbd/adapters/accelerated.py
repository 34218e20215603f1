"""An accelerated network: its class gets a subclass, and it gets no attribute that would be saved."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient, ParamShiftSamplerGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN

from ..problems.propagation import Propagation
from ..runners import tap
from ..runners.connection import Connection, Execution
from ..runners.metering import Meter
from ..runners.traits import is_built_in, is_reference
from . import networks
from .callables import why_no_shifts

logger = logging.getLogger(__name__)

_PRIMITIVES = ("estimator", "sampler", "_estimator", "_sampler")
_SHIFT_GRADIENTS = (ParamShiftEstimatorGradient, ParamShiftSamplerGradient)


def convert(network: Any, restore: Callable[[Any], Any]) -> None:
    """Make `network` an accelerated one, in place. `restore` is the public name that a saved one calls."""
    if isinstance(network, _Accelerated):
        return
    networks.stock_wiring(network, repair=False)
    for part in (networks.primitive_of(network), network.gradient):
        _check_simulated(part)
    network.__class__ = _subclass(network.__class__, restore)


@cache
def _subclass(stock: Any, restore: Any) -> type:
    members = {"__module__": __name__, "__doc__": stock.__doc__, "_restore": staticmethod(restore)}
    return type(stock.__name__, (_Accelerated, stock), members)


class _Accelerated(networks.StandIn):
    """Replaces the two passes. What the built-in simulator cannot run is left to the stock ones."""

    def _forward(self: Any, features: np.ndarray | None, weights: np.ndarray | None) -> Any:
        estimating = isinstance(self, EstimatorQNN)
        options = {"precision": self.default_precision} if estimating else {}
        if not (passes := self._passes("_forward_route", networks.primitive_of(self), options)):
            return self.stock_class()._forward(self, features, weights)
        values = self._given(features, weights)
        tap.charge(networks.primitive_of(self), lambda: self._pubs(*values, 1), **options)
        return self._shaped(passes.forward(*values))

    def _backward(self: Any, features: np.ndarray | None, weights: np.ndarray | None) -> Any:
        gradient, by_inputs = self.gradient, self.input_gradients
        stock = type(gradient) in _SHIFT_GRADIENTS and networks.has_stock_backward(self)
        if not stock or not (passes := self._passes("_backward_route", _held(gradient)[0], {})):
            return self.stock_class()._backward(self, features, weights)
        values, angles = self._given(features, weights), passes.model.angles
        if not (self.num_weights or (by_inputs and self.num_inputs)):
            return None, None
        shifts = 2 * len(np.union1d(angles.link_slot, angles.input_slots if by_inputs else []))
        tap.charge(_held(gradient)[0], lambda: self._pubs(*values, shifts))
        by_feature, by_weight = passes.jacobians(*values, np.arange(self.num_weights), by_inputs)
        return self._shaped(by_feature) if by_inputs else None, self._shaped(by_weight)

    def _passes(self: Any, name: str, primitive: Any, options: dict[str, Any]) -> Propagation | None:
        """The network on `primitive`, compiled anew if either has changed since the last call."""
        execution = Execution(primitive=primitive, **options)
        route = vars(self).get(name)
        if route is None or route.stamp != networks.Stamp(self, execution):
            route = vars(self)[name] = _Route(self, execution)
        return route.start()

    def _given(self: Any, features: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        if (features is None and self.num_inputs) or (weights is None and self.num_weights):
            raise ValueError(
                f"The network takes {self.num_inputs} inputs and {self.num_weights} weights, but its "
                f"{'weights are' if features is not None else 'input is'} None. Give their values."
            )
        return np.empty((1, 0)) if features is None else features, np.empty(0) if weights is None else weights

    def _pubs(self: Any, features: np.ndarray, weights: np.ndarray, rows: int) -> list[Any]:
        """PUBs that cost what the stock pass would."""
        values = np.repeat(self._preprocess_forward(features, weights)[0], rows, axis=0)
        if isinstance(self, EstimatorQNN):
            return [(self._circuit, observable, values) for observable in self.observables]
        return [(self._circuit, values)]

    def _shaped(self: Any, values: np.ndarray) -> Any:
        """(samples, outputs, …) with the network's own output shape and array type."""
        values = values.reshape(len(values), *self.output_shape, *values.shape[2:])
        if self.sparse:
            from sparse import COO

            return COO.from_numpy(values)
        return values

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*_PRIMITIVES, "gradient"):
            _check_simulated(value)
        super().__setattr__(name, value)

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        """Saved and copied as the call `accelerate(stock network)`, so that files name nothing internal."""
        stock: Any = object.__new__(self.stock_class())
        vars(stock).update({name: held for name, held in vars(self).items() if not isinstance(held, _Route)})
        return self._restore, (stock,)


class _Route:
    """A network compiled for one primitive."""

    def __init__(self, network: Any, execution: Execution) -> None:
        _check_simulated(execution.primitive)
        model, _ = networks.stock_wiring(network, repair=False)
        seed = networks.seed_of(execution.primitive)
        self._rng = np.random.default_rng(seed)
        # A reference primitive starts again from an integer seed in each job.
        self._first_state = self._rng.bit_generator.state if isinstance(seed, int | np.integer) else None
        self.stamp = networks.Stamp(network, execution)
        self._passes: Propagation | None = None
        reason = why_no_shifts(model)
        if not reason and networks.reads_final_state(model):
            passes = Propagation(model, Connection(execution, Meter(), self._rng), plain=True)
            self._passes = passes if passes.capabilities.built_in else None
            reason = " ".join(passes.capabilities.notes)
        if self._passes is None:
            logger.warning("The network is not accelerated: %s", reason or "it measures in mid-circuit")

    def start(self) -> Propagation | None:
        """The passes, ready for one job."""
        if self._first_state:
            self._rng.bit_generator.state = self._first_state
        return self._passes


def _held(gradient: Any) -> list[Any]:
    return [getattr(gradient, name) for name in _PRIMITIVES if hasattr(gradient, name)]


def _check_simulated(part: Any) -> None:
    """Refuse a primitive, or a gradient that holds one, whose work the simulator may not take over."""
    for primitive in [part] if isinstance(part, BaseEstimatorV2 | BaseSamplerV2) else _held(part):
        if not (is_reference(primitive) or is_built_in(primitive)):
            raise ValueError(
                f"An accelerated network runs on the built-in simulator, which cannot stand in for "
                f"{type(primitive).__name__}. Use a reference primitive or one from qiskit_wsbd.primitives, "
                "or build a network without accelerate."
            )
