"""Simulate a wide, shallow circuit as many small ones: the light cones of its terms.

`patches` merges overlapping cones and gives each patch its own few qubits. `layout` writes the patches as
arrays, `kernel` runs them under Numba, and `engine` is the face. Under a device's noise, `noisy` is the face,
`windows` shares the terms among small density matrices, and `noisy_shots` adds shot noise.
"""

from .engine import ConeSimulator
from .noisy import NoisyCones
from .patches import WIDEST, WideCone

__all__ = ["WIDEST", "ConeSimulator", "NoisyCones", "WideCone"]
