"""Qiskit optimizers that pay only for the parameters they train."""

from .adapters.acceleration import accelerate
from .adapters.problem import Problem
from .cost import Budget, Cost, Prices
from .optimizers.base import BaseOptimizer
from .optimizers.layerwise import Layerwise
from .optimizers.wsbd import WSBD
from .problems.energy import Energy
from .steps.base import Move, Probe, Step
from .training.dry_run import Estimate
from .training.history import History, LiveRecord, Record
from .training.result import Result

__all__ = [
    "WSBD",
    "BaseOptimizer",
    "Budget",
    "Cost",
    "Energy",
    "Estimate",
    "History",
    "Layerwise",
    "LiveRecord",
    "Move",
    "Prices",
    "Probe",
    "Problem",
    "Record",
    "Result",
    "Step",
    "accelerate",
]

# Pickles name a class by its module, and only the public one is sure to last.
for _stored in (WSBD, Layerwise, Budget, Cost, Prices, History, Result, accelerate):
    _stored.__module__ = __name__
