"""A Qiskit network as a torch module."""

from __future__ import annotations

import copy
import logging
import weakref
from typing import Any

import numpy as np
import torch

from .. import checks
from ..adapters import networks
from ..adapters.saving import saved_network
from ..cost import Budget, Cost
from ..problems.propagation import Propagation
from ..runners.connection import Connection
from ..runners.metering import Meter
from ..runners.traits import is_device
from ..schedules.freezing import FreezingState

logger = logging.getLogger(__name__)

_UNSAVED = ("_budget", "_meter", "_compiled", "_freezing")


class QuantumLayer(torch.nn.Module):
    """An `EstimatorQNN` or `SamplerQNN` as a module, with autograd by its weights and its inputs.

    It can replace `TorchConnector`. The built-in simulator stands in for a reference primitive. On any other,
    the forward pass is one job and the backward pass another.

    Args:
        qnn: The network. Its `gradient` and `input_gradients` are not used: derivatives are by parameter
            shift, and those by the input are found whenever autograd needs them.
        initial_weights: One value for each weight. By default they are drawn from −1 to 1.
        budget: Limits on all that the layer spends. A pass that would exceed one raises `BudgetExhausted`
            before its job is sent. A real device needs a budget.

    Attributes:
        weight: The trained parameters. The outputs have their type and device.
        neural_network: `qnn`.

    Example:
        >>> net = torch.nn.Sequential(torch.nn.Linear(64, 4), QuantumLayer(qnn), torch.nn.Linear(4, 10))
    """

    def __init__(self, qnn: Any, initial_weights: Any = None, *, budget: Budget | None = None) -> None:
        super().__init__()
        self.neural_network = qnn
        self._start(Cost())
        self.budget = budget
        self._passes()
        self.weight = torch.nn.Parameter(_initial(initial_weights, qnn.num_weights))

    @property
    def cost(self) -> Cost:
        """What the layer has spent so far, with or without gradients. On a simulator it is modelled."""
        return self._meter.spent

    @property
    def budget(self) -> Budget | None:
        """The limits on `cost`. Assign a larger one to go on."""
        return self._budget

    @budget.setter
    def budget(self, budget: Budget | None) -> None:
        checks.optional_instance("budget", budget, Budget, "a Budget, such as Budget(qpu_seconds=600)")
        self._budget, self._meter.limits = budget, budget.limits if budget else {}

    @property
    def active(self) -> np.ndarray:
        """Indices of the weights that a backward pass differentiates: the live ones that are not frozen."""
        return self._active(self._passes()).copy()

    def forward(self, input_data: torch.Tensor | None = None) -> torch.Tensor:
        """Map (…, inputs) to (…, *output_shape). A network without inputs needs no argument."""
        qnn, passes = self.neural_network, self._passes()
        data = torch.empty(0) if input_data is None else input_data
        if not isinstance(data, torch.Tensor) or data.is_complex():
            kind = data.dtype if isinstance(data, torch.Tensor) else type(data).__name__
            raise TypeError(f"The input ({kind}) is not a tensor of real numbers. Use torch.as_tensor.")
        if data.shape[-1:] != (qnn.num_inputs,):
            raise ValueError(
                f"The input has the shape {tuple(data.shape)}, but the network takes {qnn.num_inputs} "
                f"features. Give the shape (..., {qnn.num_inputs})."
            )
        if data.requires_grad and torch.is_grad_enabled():
            passes.check_inputs()
        return _Pass.apply(data.to_dense(), self.weight, self, passes)

    def extra_repr(self) -> str:
        qnn = self.neural_network
        return f"inputs={qnn.num_inputs}, weights={qnn.num_weights}, outputs={tuple(qnn.output_shape)}"

    def _active(self, passes: Propagation) -> np.ndarray:
        state = self._freezing and self._freezing()
        return state.active if state else np.flatnonzero(passes.live)

    def _start(self, spent: Cost) -> None:
        self._meter = Meter()
        self._meter.count(spent)
        self._compiled: tuple[networks.Stamp, Propagation] | None = None
        # Weak, so that the weights thaw once their `Freezing` is gone.
        self._freezing: weakref.ref[FreezingState] | None = None

    def _passes(self) -> Propagation:
        """The network, compiled anew if it has changed, as by a new primitive."""
        qnn = self.neural_network
        if not self._compiled or self._compiled[0] != networks.Stamp(qnn, networks.execution_of(qnn)):
            model, execution = networks.final_wiring(qnn)
            seed = networks.seed_of(execution.primitive)
            if seed is None and execution.most_shots:
                seed = draw_seed()
            connection = Connection(execution, self._meter, np.random.default_rng(seed))
            self._compiled = networks.Stamp(qnn, execution), Propagation(model, connection)
            if not (can := self._compiled[1].capabilities).built_in and can.notes:
                logger.warning(" ".join(can.notes))
        passes = self._compiled[1]
        if self._budget is None and passes.capabilities.billed:
            raise ValueError(
                "The layer would run on a real device with no limit. Give budget=Budget(qpu_seconds=...)."
            )
        return passes

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        state.pop(f"{prefix}_weights", None)  # `TorchConnector` stores its weights under two names
        super()._load_from_state_dict(state, prefix, *rest)

    def _state(self) -> dict[str, Any]:
        state = {name: held for name, held in vars(self).items() if name not in _UNSAVED}
        return state | {"cost": self.cost, "budget": self.budget}

    def __getstate__(self) -> dict[str, Any]:
        return self._state() | {"neural_network": saved_network(self.neural_network)}

    def __deepcopy__(self, memo: dict[int, Any]) -> QuantumLayer:
        """Unlike a file, a copy keeps its device: the same primitive, so that it stays in its session."""
        if is_device(primitive := networks.primitive_of(self.neural_network)):
            memo[id(primitive)] = primitive
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self._state(), memo))
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start(vars(self).pop("cost"))
        self.budget = vars(self).pop("budget")


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, data: torch.Tensor, weight: torch.Tensor, layer: QuantumLayer, passes: Propagation
    ) -> torch.Tensor:
        ctx.save_for_backward(data, weight)
        ctx.layer, ctx.passes = layer, passes
        outputs = passes.forward(_rows(data), _array(weight))
        return _like(weight, outputs.reshape(*data.shape[:-1], *layer.neural_network.output_shape))

    @staticmethod
    def backward(ctx: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # or the gradient would silently count as a constant
            raise RuntimeError("QuantumLayer has no second derivatives. Leave out create_graph=True.")
        (data, weight), (by_inputs, by_weights, *_) = ctx.saved_tensors, ctx.needs_input_grad
        features, active = _rows(data), ctx.layer._active(ctx.passes) if by_weights else np.empty(0, int)
        known = _array(cotangent).reshape(len(features), ctx.passes.model.readout.size)
        by_feature, by_weight = ctx.passes.backward(features, _array(weight), known, active, by_inputs)
        return (
            _like(data, by_feature.reshape(data.shape)) if by_inputs else None,
            _like(weight, by_weight) if by_weights else None,
            None,
            None,
        )


def draw_seed() -> int:
    """A seed from torch's generator, so that `torch.manual_seed` repeats a run."""
    return int(torch.randint(1 << 62, (), device="cpu"))


def _initial(values: Any, size: int) -> torch.Tensor:
    if values is None:
        return torch.empty(size).uniform_(-1, 1)
    own = isinstance(values, torch.Tensor) and values.is_floating_point()
    weights = values.detach().clone() if own else torch.tensor(np.array(values, float)).to(torch.empty(0))
    if weights.shape != (size,) or not weights.isfinite().all():
        raise ValueError(f"initial_weights={values!r} does not fit the network. Give {size} finite numbers.")
    return weights


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _rows(data: torch.Tensor) -> np.ndarray:
    return _array(data).reshape(data.shape[:-1].numel(), data.shape[-1])


def _like(tensor: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(values).to(tensor)
