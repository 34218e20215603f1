"""What a host wants minimised, described without running anything."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from qiskit.circuit import QuantumCircuit

from ..circuits.frequencies import typical_frequencies
from ..circuits.readout import Readout
from ..runners.connection import Execution
from ..runners.traits import is_device
from .batches import alike_order
from .losses import Linear, Loss
from .model import Model


@dataclass(frozen=True, eq=False)
class CircuitProblem:
    """The mean over samples of `loss(model(features, weights), targets)`. The defaults make an energy.

    Attributes:
        features: (samples, inputs), finite floats.
        targets: (samples, outputs), finite floats.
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
        """The loss of always predicting the mean target, or for a linear loss, that of a random state."""
        outputs = self.targets.mean(axis=0)
        if self.loss.linear:
            outputs = self.readout.constants + self.readout.probabilities / self.readout.size
        return float(self.loss.value(np.broadcast_to(outputs, self.targets.shape), self.targets).mean())

    @cached_property
    def sample_order(self) -> np.ndarray:
        """The samples, arranged so that neighbours are alike."""
        return alike_order(self.features, self.targets)
