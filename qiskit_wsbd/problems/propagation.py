"""A network's forward and backward passes, for a caller that keeps the data and the loss to itself."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..circuits.angles import ShiftPlan
from ..cost import BudgetExhausted
from ..runners.base import Runner, displaced
from ..runners.connection import Connection
from ..runners.tariff import Tariff
from .compiled import CompiledModel
from .model import Model


class Propagation:
    """A model on a connection. Each pass is one request to its meter, and `features` is (samples, inputs).

    Args:
        plain: Whether every gate is shifted in circuits of its own, as Qiskit's gradients do. Otherwise gates
            that cannot change the outputs are left out.
    """

    def __init__(self, model: Model, connection: Connection, plain: bool = False) -> None:
        self.model, self._meter = model, connection.meter
        self._compiled = CompiledModel(model, connection, share=not plain)
        self.capabilities, self._gates = self._compiled.runner.capabilities, model.lowered.gates
        self._opaque = any(gate.opaque for gate in self._gates)
        noisy = plain and self.capabilities.shots
        self._links = np.ones(len(model.angles.link_slot), bool) if noisy else model.live_links
        self.live = np.bincount(model.angles.link_weight[self._links], minlength=len(model.weights)) > 0
        self._last_plan: tuple[tuple[bytes, bool], ShiftPlan, np.ndarray] | None = None

    def check_inputs(self) -> None:
        """Refuse a circuit that has no derivatives by its inputs."""
        if not self._opaque:
            return
        known = [gate.preparation.slots if gate.preparation else [gate.slot] for gate in self._gates]
        if len(np.setdiff1d(self.model.angles.input_slots, np.concatenate(known))):
            raise ValueError(
                "An input sits in an instruction that has no derivative. Encode the input in rotation angles "
                "or with raw_feature_vector, or ask for no gradient by it."
            )

    def forward(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The outputs, as (samples, outputs)."""
        outputs = np.empty((len(features), self.model.readout.size))
        for some, samples in self._admitted(features, weights, 1):
            angles = self.model.angles(weights, samples)
            outputs[some] = self._compiled.runner.run(angles, self.capabilities.shots).mean
        return outputs

    def backward(
        self,
        features: np.ndarray,
        weights: np.ndarray,
        cotangent: np.ndarray,
        active: np.ndarray,
        by_inputs: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of Σ cotangent·outputs by the features and by the `active` weights. The rest is 0."""
        (plan, slots), shots = self._plan(active, by_inputs), self.capabilities.shots
        by_feature, by_weight = np.zeros(features.shape), np.zeros(len(weights))
        if not (rows := self._compiled.rows(slots)):
            return by_feature, by_weight
        if by_inputs and self._opaque:
            jacobians = self.jacobians(features, weights, active, by_inputs)
            by_weight[active] = np.einsum("so,sow->w", cotangent, jacobians[1])
            return np.einsum("so,soi->si", cotangent, jacobians[0]), by_weight
        for some, samples in self._admitted(features, weights, rows + 1, self._compiled.shift_tariff):

            def known(_: np.ndarray, part: np.ndarray = cotangent[some]) -> np.ndarray:
                return part

            _, products, inputs = self._compiled.vjp(weights, samples, known, plan, shots, None, by_inputs)
            by_weight[active] += products.mean.sum(axis=0)
            if by_inputs:
                by_feature[some] = inputs
        return by_feature, by_weight

    def jacobians(
        self, features: np.ndarray, weights: np.ndarray, active: np.ndarray, by_inputs: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs' derivatives, as (samples, outputs, inputs or 0) and (samples, outputs, active)."""
        angles, outputs = self.model.angles, self.model.readout.size
        (plan, slots), shots = self._plan(active, by_inputs), self.capabilities.shots
        by_feature = np.empty((len(features), outputs, features.shape[1] * by_inputs))
        by_weight = np.empty((len(features), outputs, len(active)))
        for some, samples in self._admitted(features, weights, 2 * len(slots) + 1):
            if by_inputs and self._opaque:
                by_slot = _with_amplitudes(self._compiled.runner, angles(weights, samples), slots, shots)
            else:
                by_slot = self._compiled.runner.jacobian(angles(weights, samples), slots, shots)[1].mean
            planned = by_slot[:, np.searchsorted(slots, plan.slots)]
            by_weight[some] = plan.chain(planned, angles.slopes(plan, weights, samples)).swapaxes(1, 2)
            if by_inputs:  # each output of a sample goes through the chain rule as a sample of its own
                entered = by_slot[:, np.searchsorted(slots, angles.input_slots)].swapaxes(1, 2)
                chained = angles.chain_inputs(np.concatenate(entered), weights, samples.repeat(outputs, 0))
                by_feature[some] = chained.reshape(by_feature[some].shape)
        return by_feature, by_weight

    def _plan(self, active: np.ndarray, by_inputs: bool) -> tuple[ShiftPlan, np.ndarray]:
        """The plan for the `active` weights, and all the slots to shift, ascending."""
        key = active.tobytes(), by_inputs  # a window keeps the same set for many steps
        if self._last_plan is None or self._last_plan[0] != key:
            plan = self.model.angles.plan(active, self._links)
            slots = np.sort(plan.slots)
            if by_inputs:
                self.check_inputs()
                slots = np.union1d(slots, self.model.angles.input_slots)
            self._last_plan = key, plan, slots
        return self._last_plan[1:]

    def _admitted(
        self, features: np.ndarray, weights: np.ndarray, rows: int, tariff: Tariff | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Check a pass of `rows` for each sample and charge it. Then give its samples, whole or in pieces."""
        for name, values in (("input", features), ("weights", weights)):
            if not np.isfinite(values).all():
                where = np.argwhere(~np.isfinite(values))[0].tolist()
                raise ValueError(f"{name}{where} is {values[tuple(where)]}. Give the network finite values.")
        if not (count := len(features)):
            return
        if self._meter.seconds > self._meter.limits.get("seconds", np.inf):
            raise BudgetExhausted("seconds", self._meter.seconds)
        can, samples = self.capabilities, self.model.angles.encode(features)
        tariff = tariff or self._compiled.runner.tariff
        self._meter.admit(tariff.price(count * rows, can.shots), can)
        length = self._compiled.piece(count, rows * self.model.readout.size)
        for start in range(0, count, length):
            yield slice(start, start + length), samples[start : start + length]


def _with_amplitudes(runner: Runner, angles: np.ndarray, slots: np.ndarray, shots: int | None) -> np.ndarray:
    """Derivatives as (rows, slots, outputs), where some of the ascending `slots` feed amplitude encodings.

    An encoding normalises a vector v. For an output f, both |v|² and |v|²·f are quadratic in such a slot, so
    moves by ±h give the exact f′ = (|v₊|²·(f₊ − f) − |v₋|²·(f₋ − f)) / (2h·|v|²). Here h moves v by half its
    length. Parameter shift has the same form, with h = π/2 and the weights ±1/2.
    """
    sides = np.array([[1.0], [-1.0]])
    shape = len(angles), 2, len(slots)
    offsets, factors = np.full(shape, sides * np.pi / 2), np.full(shape, sides / 2)
    for state in (gate.preparation for gate in runner.circuit.gates if gate.preparation):
        v = state.constant + angles[:, state.slots] @ state.slopes
        columns = np.searchsorted(slots, state.slots)
        squared = np.sum(np.abs(v) ** 2, axis=1, keepdims=True)
        h = np.sqrt(squared / abs(state.slopes).power(2).sum(axis=1)) / 2
        # |v±|² / |v|² = 1.25 ± growth
        growth = 2 * h * (v.conj() @ state.slopes.T).real / squared
        offsets[:, :, columns] = sides * h[:, None]
        factors[:, :, columns] = (sides * 1.25 + growth[:, None]) / (2 * h[:, None])
    rows = displaced(angles, slots, offsets, 1)
    found = runner.run(np.concatenate(rows), shots).mean.reshape(*rows.shape[:2], -1)
    changes = (found[:, :-1] - found[:, -1:]).reshape(*shape, found.shape[2])
    return (factors[..., None] * changes).sum(axis=1)
