"""What a host wants minimised, described without running anything."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from qiskit.circuit import QuantumCircuit

from ..circuits.frequencies import typical_frequencies
from ..circuits.readout import Readout
from ..runners.connection import Execution
from ..runners.traits import is_device
from .batches import alike_order
from .losses import Linear, Loss, Weighted
from .model import Model


@dataclass(frozen=True, eq=False)
class CircuitProblem:
    """The mean over samples of `loss(model(features, weights), targets)`. The defaults make an energy.

    Attributes:
        features: (samples, inputs), finite floats.
        targets: A row of finite floats for each sample. The stock losses take one for each output.
        execution: How the host would run the circuit.
    """

    model: Model
    features: np.ndarray = field(default_factory=lambda: np.empty((1, 0)))
    targets: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    loss: Loss = field(default_factory=Linear)
    execution: Execution = field(default_factory=Execution)

    @property
    def circuit(self) -> QuantumCircuit:
        """The circuit as it runs."""
        return self.model.circuit

    @property
    def readout(self) -> Readout:
        """What is read from it."""
        return self.model.readout

    @property
    def size(self) -> int:
        """The number of weights."""
        return len(self.model.weights)

    @property
    def billed(self) -> bool:
        """Whether it runs on real, paid hardware."""
        return is_device(self.execution.primitive)

    @cached_property
    def samples(self) -> np.ndarray:
        """The features, with the angles that no weight enters."""
        return self.model.angles.encode(self.features)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """How fast the outputs typically turn with each weight."""
        model, (base, harmonics) = self.model, self.model.spectra
        typical = typical_frequencies(model.lowered, model.angles, model.live_links, self.samples)
        return np.where((harmonics == 1) | (harmonics == 2), base * harmonics, typical)

    @cached_property
    def constant_loss(self) -> float:
        """The loss of a model that has learnt nothing from the features."""
        shape = len(self.targets), self.readout.size
        guesses = self.loss.untrained(self.targets, self.readout)
        with np.errstate(all="ignore"):  # a guess may lie outside the domain of a user's loss
            losses = [self.loss.value(np.broadcast_to(row, shape), self.targets).mean() for row in guesses]
        return float(np.fmin.reduce(losses))

    @cached_property
    def sample_order(self) -> np.ndarray:
        """The samples, arranged so that neighbours are alike."""
        return alike_order(self.features, self.loss.labels(self.targets))

    def weighted(self, weights: np.ndarray) -> CircuitProblem:
        """The problem of the weighted mean, as `np.average` takes it. Samples of weight 0 are never run.

        A `Linear` loss's offset is already a mean, so weights come before `linearised`.
        """
        kept = weights > 0
        column, targets = (weights[kept] / weights[kept].mean())[:, None], self.targets[kept]
        if self.loss.linear:
            return replace(self, features=self.features[kept], targets=column * targets)
        return replace(
            self, features=self.features[kept], targets=np.hstack([targets, column]), loss=Weighted(self.loss)
        )
