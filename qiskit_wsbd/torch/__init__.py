"""PyTorch: a quantum layer, and WSBD's freezing for any torch optimizer. They need the extra `torch`."""

from ..cost import BudgetExhausted
from .freezing import Freezing
from .layer import QuantumLayer

__all__ = ["BudgetExhausted", "Freezing", "QuantumLayer"]

# Pickles name a class by its module, and only the public one is sure to last.
for _stored in (Freezing, QuantumLayer):
    _stored.__module__ = __name__
