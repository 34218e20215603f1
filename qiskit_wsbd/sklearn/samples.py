"""A data set whose repeated samples are merged, so that they cost no more circuits."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import train_test_split


@dataclass(frozen=True)
class Samples:
    """The distinct rows of features and targets, and for each sample its row and its weight."""

    X: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Samples:
        """Those that have any weight."""
        if not (weights.any() and (weights >= 0).all()):
            raise ValueError("The samples' weights are all zero, or some are negative. Give positive ones.")
        distinct, rows = np.unique(np.hstack([X, y])[weights > 0], axis=0, return_inverse=True)
        return cls(distinct[:, : X.shape[1]], distinct[:, X.shape[1] :], rows, weights[weights > 0])

    def merged(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, targets and summed weight of each row that has a sample."""
        sums = np.bincount(self.rows, self.weights, len(self.X))
        return self.X[sums > 0], self.y[sums > 0], sums[sums > 0]

    def split(self, share: float, stratified: bool, rng: np.random.RandomState) -> tuple[Samples, Samples]:
        """Hold out a share of the samples. One of the rows would hide whole values of a feature."""
        classes = self.y.argmax(axis=1)[self.rows] if stratified else None
        parts = train_test_split(
            np.arange(len(self.rows)), test_size=share, stratify=classes, random_state=rng
        )
        kept, held_out = (replace(self, rows=self.rows[some], weights=self.weights[some]) for some in parts)
        return kept, held_out
