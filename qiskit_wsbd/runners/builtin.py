"""The built-in simulator in a primitive's place. It picks the cheapest way to each answer."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from ..simulator import Engine, simulator_for
from ..simulator.arrays import NO_SLOTS
from ..simulator.density import DeviceNoise
from .base import Cotangent, Readings, Runner

_ONE = np.ones((1, 1, 1))


@dataclass(eq=False)
class BuiltinRunner(Runner):
    """Samples each basis. If the noise is "gaussian", adds Normal(0, 1/√shots) to exact values instead."""

    executor: Executor | None = None
    device_noise: DeviceNoise | None = None

    def __post_init__(self) -> None:
        self._sampled = bool(self.capabilities.shots) and self.capabilities.noise != "gaussian"
        self._simulator = self._compile()
        # Probabilities add up to one, so the last needs no derivative of its own.
        self._independent = self.readout.size - self.readout.probabilities
        self._each_independent = np.empty(0)

    @property
    def _keeps_best(self) -> bool:
        """Outcomes are not recorded where this only stands in for a primitive, as in a dry run."""
        return self._sampled and self.capabilities.built_in and self.readout.best is not None

    def _compile(self) -> Engine:
        return simulator_for(
            self.circuit,
            self.readout,
            sampled=self._sampled,
            keep_best=self._keeps_best,
            executor=self.executor,
            noise=self.device_noise,
        )

    def _sampler(self) -> Engine:
        """The simulator, compiled anew if the best outcome has been asked for since."""
        if self._simulator.keeps_best != self._keeps_best:
            self._simulator = self._compile()
        return self._simulator

    def run(self, angles: np.ndarray, shots: int | None) -> Readings:
        mean, variance = self.shifted(angles, NO_SLOTS, shots)
        return Readings(mean[:, 0], variance[:, 0])

    def by_basis(self, angles: np.ndarray, shots: int, copies: np.ndarray) -> Readings:
        return Readings(*self._sampler().by_basis(angles, shots, copies, self.rng).swapaxes(0, 1))

    def shifted(self, angles: np.ndarray, slots: np.ndarray, shots: int | None, repeats: int = 1) -> Readings:
        out = self._sampler().shifted(angles, slots, (shots or 0) * self._sampled, repeats, self.rng)
        if shots and not self._sampled:
            out[:, 1], out[:, 1, 0] = 1 / shots, 1 / (shots * repeats)
            out[:, 0] += np.sqrt(out[:, 1]) * self.rng.standard_normal(out[:, 1].shape)
        return Readings(out[:, 0], out[:, 1])

    def jacobian(
        self, angles: np.ndarray, slots: np.ndarray, shots: int | None, repeats: int = 1
    ) -> tuple[Readings, Readings]:
        # A run backwards costs about six of the half runs that a shift takes.
        if (shots and self._sampled) or 6 * self._independent > len(slots) + 6:
            return super().jacobian(angles, slots, shots, repeats)
        if not self._each_independent.size:
            self._each_independent = np.eye(self._independent, self.readout.size)[None]
        outputs, jacobian = self._simulator.adjoint(angles, slots, self._each_independent)
        if self.readout.probabilities:
            jacobian = np.concatenate([jacobian, -jacobian.sum(axis=2, keepdims=True)], axis=2)
        return self._with_noise(outputs, shots and shots * repeats), self._with_noise(
            jacobian, shots and 2 * shots
        )

    def vjp(
        self, angles: np.ndarray, slots: np.ndarray, shots: int | None, cotangent: Cotangent
    ) -> tuple[Readings, Readings]:
        if not shots and self.readout.size == 1:  # the commonest case, in the fewest NumPy calls
            values, slopes = self._simulator.adjoint(angles, slots, _ONE)
            return self._with_noise(values, None), self._with_noise(slopes[:, :, 0] * cotangent(values), None)
        if (shots and self._sampled) or self._independent <= 1:
            return super().vjp(angles, slots, shots, cotangent)
        outputs = self.run(angles, shots)
        weights = np.array(cotangent(outputs.mean), float, order="C")
        products = self._simulator.adjoint(angles, slots, weights[:, None])[1][:, :, 0]
        size = np.linalg.norm(weights, axis=1, keepdims=True) if shots else 0.0
        return outputs, self._with_noise(products, shots and 2 * shots, size)

    def _with_noise(self, values: np.ndarray, shots: int | None, size: float | np.ndarray = 1.0) -> Readings:
        variance = np.zeros(values.shape)
        if not shots:
            return Readings(values, variance)
        variance += size**2 / shots
        return Readings(values + np.sqrt(variance) * self.rng.standard_normal(values.shape), variance)
