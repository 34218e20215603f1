"""A network's forward and backward passes, for a caller that keeps the data and the loss to itself."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..circuits.angles import ShiftPlan
from ..cost import BudgetExhausted
from ..runners.connection import Connection
from .model import CompiledModel, Model

# The built-in simulator takes a large batch in pieces of about this many numbers, to bound memory.
_PIECE = 1 << 21


class Propagation:
    """A model on a connection. Each pass is one request to its meter, and `features` is (samples, inputs).

    Args:
        plain: Whether every gate is shifted in circuits of its own, as Qiskit's gradients do. Otherwise gates
            that cannot change the outputs are left out.
    """

    def __init__(self, model: Model, connection: Connection, plain: bool = False) -> None:
        self.model, self._meter = model, connection.meter
        self._compiled = CompiledModel(model, connection, share=not plain)
        self.capabilities = self._compiled.runner.capabilities
        noisy = plain and self.capabilities.shots
        self._links = np.ones(len(model.angles.link_slot), bool) if noisy else model.live_links
        self.live = np.bincount(model.angles.link_weight[self._links], minlength=len(model.weights)) > 0
        self._last_plan: tuple[tuple[bytes, bool], ShiftPlan, np.ndarray] | None = None

    def check_inputs(self) -> None:
        """Refuse a circuit that has no derivatives by its inputs."""
        circuit = self._compiled.runner.circuit
        if opaque := [circuit.circuit.data[gate.source].name for gate in circuit.gates if gate.opaque]:
            raise ValueError(
                f"Derivatives by the input need a circuit of unitary gates, but this has '{opaque[0]}'. "
                "Encode the input in rotation angles, or ask for no gradient by it."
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
        for some, samples in self._admitted(features, weights, rows + 1):

            def known(_: np.ndarray, part: np.ndarray = cotangent[some]) -> np.ndarray:
                return part

            _, products, inputs = self._compiled.vjp(weights, samples, known, plan, shots, None, by_inputs)
            by_weight[active] += products.mean.sum(axis=0)
            if by_inputs:
                by_feature[some] = inputs
        return by_feature, by_weight

    def jacobians(
        self, features: np.ndarray, weights: np.ndarray, by_inputs: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs' derivatives, as (samples, outputs, inputs or 0) and (samples, outputs, weights)."""
        angles, outputs = self.model.angles, self.model.readout.size
        (plan, slots), shots = self._plan(np.arange(len(weights)), by_inputs), self.capabilities.shots
        by_feature = np.empty((len(features), outputs, features.shape[1] * by_inputs))
        by_weight = np.empty((len(features), outputs, len(weights)))
        for some, samples in self._admitted(features, weights, 2 * len(slots) + 1):
            by_slot = self._compiled.runner.jacobian(angles(weights, samples), slots, shots)[1].mean
            planned = by_slot[:, np.searchsorted(slots, plan.slots)]
            by_weight[some] = plan.chain(planned, angles.slopes(plan, weights, samples)).swapaxes(1, 2)
            if by_inputs:  # each output of a sample goes through the chain rule as a sample of its own
                entered = np.concatenate(
                    by_slot[:, np.searchsorted(slots, angles.input_slots)].swapaxes(1, 2)
                )
                chained = angles.chain_inputs(entered, weights, np.repeat(samples, outputs, axis=0))
                by_feature[some] = chained.reshape(by_feature[some].shape)
        return by_feature, by_weight

    def _plan(self, active: np.ndarray, by_inputs: bool) -> tuple[ShiftPlan, np.ndarray]:
        """The plan for the `active` weights, and all the slots to shift, ascending."""
        key, angles = (
            (active.tobytes(), by_inputs),
            self.model.angles,
        )  # a window keeps one set for many steps
        if self._last_plan is None or self._last_plan[0] != key:
            if by_inputs:
                self.check_inputs()
            plan = angles.plan(active, self._links)
            self._last_plan = (
                key,
                plan,
                np.union1d(plan.slots, angles.input_slots[: None if by_inputs else 0]),
            )
        return self._last_plan[1:]

    def _admitted(
        self, features: np.ndarray, weights: np.ndarray, rows: int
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
        tariff = self._compiled.shift_tariff if rows > 1 else self._compiled.runner.tariff
        self._meter.admit(tariff.price(count * rows, can.shots), can)
        width = rows * self.model.readout.size + len(self.model.lowered.expressions)
        length = max(1, _PIECE // width) if can.built_in else count
        for start in range(0, count, length):
            yield slice(start, start + length), samples[start : start + length]
