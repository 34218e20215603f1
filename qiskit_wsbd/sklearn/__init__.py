"""Variational circuits as scikit-learn estimators."""

from .estimators import QuantumClassifier, QuantumRegressor

__all__ = ["QuantumClassifier", "QuantumRegressor"]

# Pickles name a class by its module, and only the public one is sure to last.
QuantumClassifier.__module__ = QuantumRegressor.__module__ = __name__
