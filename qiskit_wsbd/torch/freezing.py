"""WSBD's schedule around a torch optimizer."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from .. import checks
from ..schedules import freezing
from ..schedules.scores import SCORES
from ..steps.base import Move
from .layer import QuantumLayer, draw_seed


class Freezing(torch.optim.Optimizer):
    """Wraps a torch optimizer, so that a `QuantumLayer` trains only an importance-weighted block at a time.

    Frozen weights cost no circuits in the backward pass. Neither momentum nor weight decay moves them, and
    their moments wait for them. Other parameters train as usual. The first window trains every weight.

    Args:
        optimizer: Any torch optimizer that holds the layer's weight.
        layer: The layer, or a module with any number of them. Each gets a schedule of its own.
        freeze_fraction: The share of live weights that is frozen at a time.
        window: The steps between two draws of the active set.
        score: How importance is measured, as for `WSBD`.
        selection: How the active set is drawn, as for `WSBD`.
        reset_scores: Whether the scores of drawn weights start again from zero.
        seed: Makes the draws repeatable. By default it comes from torch's generator.

    Example:
        >>> optimizer = Freezing(torch.optim.Adam(net.parameters()), layer, freeze_fraction=0.7, window=20)
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        layer: torch.nn.Module,
        *,
        freeze_fraction: float = 0.5,
        window: int = 20,
        score: str = "gain",
        selection: str = "weighted",
        reset_scores: bool = True,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        self.optimizer, self._layers = optimizer, _trained_layers(optimizer, layer)
        self._settings: dict[str, Any] = {
            "freeze_fraction": checks.share("freeze_fraction", freeze_fraction, 1),
            "window": checks.count("window", window),
            "score": checks.choice("score", score, SCORES),
            "selection": checks.choice("selection", selection, freezing.SELECTIONS),
            "reset_scores": checks.flag("reset_scores", reset_scores),
        }
        super().__setstate__({})  # the hooks, without parameter groups of its own
        self._rng = np.random.default_rng(draw_seed() if seed is None else seed)
        self._schedules, states = [], []
        for passes in (each._passes() for each in self._layers):
            layers = passes.model.layers if selection == "layer" else None
            schedule = freezing.Freezing(freeze_fraction, window, score, selection, reset_scores, layers)
            self._schedules.append(schedule)
            states.append(schedule.init(passes.live))
            schedule.choose(states[-1], self._rng, 0)
        self._attach(states)

    # Read anew each time, since loading a state replaces them.
    param_groups: Any = property(lambda self: self.optimizer.param_groups)
    state: Any = property(lambda self: self.optimizer.state)
    defaults: Any = property(lambda self: self.optimizer.defaults)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take the optimizer's step on all but the frozen weights. At the end of a window, draw anew."""
        pairs = zip(self._layers, self._states, strict=False)  # no states are left after `release`
        held = [entry for pair in pairs for entry in self._frozen(*pair)]

        @torch.no_grad()
        def restore() -> None:
            for tensor, frozen, before in held:
                tensor[frozen] = before

        def evaluate() -> Any:  # L-BFGS moves between its evaluations
            restore()
            return closure and closure()

        try:
            loss = self.optimizer.step(evaluate) if closure else self.optimizer.step()
        finally:
            restore()
        for layer, schedule, state in zip(self._layers, self._schedules, self._states, strict=False):
            if layer.weight.grad is not None:
                gradient = layer.weight.grad.detach().cpu().double().numpy()[state.active]
                schedule.observe(state, state.active, Move(0 * gradient, gradient, np.nan))
                schedule.choose(state, self._rng, 0)
        return loss

    def release(self) -> None:
        """Stop freezing, so that every weight trains from now on. Dropping this object does the same."""
        self._attach([])

    def zero_grad(self, set_to_none: bool = True) -> None:
        """As in the wrapped optimizer."""
        self.optimizer.zero_grad(set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """As in the wrapped optimizer."""
        self.optimizer.add_param_group(param_group)

    def state_dict(self) -> dict[str, Any]:
        """The wrapped optimizer's state, and under "freezing" that of the schedules, as plain values."""
        stored = {"layers": list(map(_stored, self._states)), "random": self._rng.bit_generator.state}
        return self.optimizer.state_dict() | {"freezing": stored}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from `state_dict()`, or from the state of an optimizer that was not wrapped."""
        stored = state_dict.get("freezing")
        states = list(map(_restored, stored["layers"])) if stored else []
        found, sizes = [len(state.age) for state in states], [len(each.weight) for each in self._layers]
        if found and found != sizes:
            raise ValueError(f"The state is for quantum layers of {found} weights, but these have {sizes}.")
        self.optimizer.load_state_dict({key: held for key, held in state_dict.items() if key != "freezing"})
        if stored:
            self._rng.bit_generator.state = stored["random"]
            self._attach(states)

    def _attach(self, states: list[freezing.FreezingState]) -> None:
        self._states = states
        for layer, state in zip(self._layers, states, strict=False):
            layer._freezing = weakref.ref(state)

    def _frozen(self, layer: QuantumLayer, state: freezing.FreezingState) -> list[tuple[Any, Any, Any]]:
        """For the weight and each of its moments: the tensor, its frozen entries and their values."""
        weight = layer.weight
        frozen = torch.ones_like(weight, dtype=torch.bool)
        frozen[state.active] = False
        tensors = [weight, *self.state.get(weight, {}).values()]
        alike = (t for t in tensors if isinstance(t, torch.Tensor) and t.shape == weight.shape)
        return [(tensor, frozen, tensor.detach()[frozen]) for tensor in alike]

    def __getstate__(self) -> dict[str, Any]:
        parts = {"optimizer": self.optimizer, "layers": self._layers}
        return parts | {"settings": self._settings, "state": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        layers = torch.nn.ModuleList(state["layers"])
        Freezing.__init__(self, state["optimizer"], layers, seed=0, **state["settings"])
        self.load_state_dict(state["state"])


def _stored(state: freezing.FreezingState) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in asdict(state).items()}


def _restored(stored: dict[str, Any]) -> freezing.FreezingState:
    indices = {name: np.array(stored[name], int) for name in ("live", "active")}
    numbers = {name: np.array(stored[name], float) for name in ("age", "a", "b", "seen", "priority")}
    return freezing.FreezingState(**indices, **numbers, steps=stored["steps"])


def _trained_layers(optimizer: Any, module: Any) -> list[QuantumLayer]:
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer={optimizer!r} is not a torch optimizer. Give one, such as Adam(params).")
    modules = module.modules() if isinstance(module, torch.nn.Module) else ()
    if not (layers := [each for each in modules if isinstance(each, QuantumLayer)]):
        raise TypeError(f"layer={module!r} has no QuantumLayer. Give one, or a module that holds some.")
    trained = {id(tensor) for group in optimizer.param_groups for tensor in group["params"]}
    if not (layers := [each for each in layers if id(each.weight) in trained]):
        raise ValueError("The optimizer does not train the layer. Give it net.parameters(), or layer.weight.")
    return layers
