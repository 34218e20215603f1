"""The built-in statevector simulator: a circuit and rows of angles → values, samples and derivatives.

The architecture page says what each file does. Those that need Numba are imported on first use.
"""

from .choice import Engine, cone_work, is_quick, is_small, simulator_for
from .statevector import Simulator, supports

__all__ = ["Engine", "Simulator", "cone_work", "is_quick", "is_small", "simulator_for", "supports"]
