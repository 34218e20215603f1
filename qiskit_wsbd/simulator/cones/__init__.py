"""Simulate a wide, shallow circuit as many small ones: the light cones of its terms.

`patches` merges overlapping cones and gives each patch its own few qubits. `layout` writes the patches as
arrays, `kernel` runs them under Numba, and `engine` is the face. `noisy` does the same under device noise.
"""

from .engine import ConeSimulator
from .patches import WIDEST, WideCone

__all__ = ["WIDEST", "ConeSimulator", "WideCone"]
