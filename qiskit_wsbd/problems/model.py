"""A circuit as a function of weights and inputs. It knows no data set and no loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from ..circuits.angles import AngleMap
from ..circuits.colouring import Cones, light_cones
from ..circuits.layers import layer_of_each
from ..circuits.lowering import LoweredCircuit, lower
from ..circuits.pruning import effective_gates
from ..circuits.readout import Readout
from ..circuits.spectra import spectra


@dataclass(frozen=True, eq=False)
class Model:
    """A circuit and what is read from it. Each analysis is made once, on first use.

    Attributes:
        circuit: As it would run, so already transpiled for a backend. Its final measurements are ignored.
        weights: The trained parameters, in the host's order. Some may be missing from the circuit.
        readout: The outputs.
        inputs: The parameters that take a sample's features, in column order.
    """

    circuit: QuantumCircuit
    weights: Sequence[Parameter]
    readout: Readout
    inputs: Sequence[Parameter] = ()

    @cached_property
    def lowered(self) -> LoweredCircuit:
        """The circuit with a slot for each variable angle."""
        return lower(self.circuit, self.weights)

    @cached_property
    def angles(self) -> AngleMap:
        """The slots' angles as a function of features and weights."""
        return AngleMap(self.lowered.expressions, self.inputs, self.weights)

    @cached_property
    def live_links(self) -> np.ndarray:
        """Which of a weight's parts in a slot can change the outputs."""
        gates = effective_gates(self.lowered.gates, self.readout, self.circuit.num_qubits)
        return np.isin(self.angles.link_slot, [gate.slot for gate in gates])

    @cached_property
    def layers(self) -> np.ndarray:
        """The layer of each weight."""
        return layer_of_each(self.lowered, self.angles)

    @cached_property
    def periodic(self) -> np.ndarray:
        """Which weights can be moved by 2π with no effect."""
        angles = self.angles
        broken = angles.link_weight[angles.link_slope != np.round(angles.link_slope)]
        return np.bincount(broken, minlength=len(self.weights)) == 0

    @cached_property
    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """Each weight's base frequency, and its number of harmonics if that is known and small, else 0."""
        return spectra(self.lowered, self.angles)

    @cached_property
    def cones(self) -> tuple[Cones, Cones] | None:
        """The light cones of the slots and of the weights, if they cut noise or circuits."""
        cones = light_cones(self.lowered, self.readout, np.unique(self.angles.link_slot))
        return (cones, cones.of_weights(self.angles)) if cones else None
