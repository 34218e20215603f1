"""Simulation under a device's noise, with the density matrix as a real vector of Pauli expectation values.

`noise` gives each gate's Pauli transfer matrix, `plan` fuses and orders the gates, `program` multiplies
them out, `evolution` runs them on `kernel`, and `reading` turns the final vector into outputs.
Start reading at `simulator`.
"""

from .noise import DeviceNoise
from .simulator import NoisySimulator

__all__ = ["DeviceNoise", "NoisySimulator"]
