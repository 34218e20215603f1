"""Find out whether a circuit can be trained, see how a fit went, and compare optimizers.

Scans and checks run on the built-in simulator, never on a model's own primitive. They return data, which
needs Matplotlib only to be drawn.
"""

from .check import ModelCheck, check_model
from .comparison import Comparison, compare
from .landscape import Landscape, loss_landscape, plot_landscapes
from .plateaus import VarianceScan, random_energy, variance_scan
from .training import plot_active, plot_importance, plot_loss

__all__ = [
    "Comparison",
    "Landscape",
    "ModelCheck",
    "VarianceScan",
    "check_model",
    "compare",
    "loss_landscape",
    "plot_active",
    "plot_importance",
    "plot_landscapes",
    "plot_loss",
    "random_energy",
    "variance_scan",
]
