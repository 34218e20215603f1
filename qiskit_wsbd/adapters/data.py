"""An ML model's features and labels, checked and made plain arrays."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from qiskit_machine_learning.exceptions import QiskitMachineLearningError
from scipy.sparse import issparse


class DataError(ValueError, QiskitMachineLearningError):
    """Data that cannot be trained on. Users of the models catch either base class."""

    __str__ = Exception.__str__  # Qiskit's puts the message in quotes


def features(X: Any, inputs: int) -> np.ndarray:
    """`X` as finite floats of shape (samples, `inputs`)."""
    array = _finite(X, "X")
    if array.ndim != 2 or array.shape[1] != inputs or not len(array):
        raise DataError(
            f"X has shape {array.shape}, but the circuit takes {inputs} features. "
            f"Give an array of shape (samples, {inputs}) with at least one sample."
        )
    return array


def labels(y: Any, samples: int, columns: int) -> np.ndarray:
    """`y` as finite floats of shape (`samples`, `columns`)."""
    array = _finite(y, "y")
    if array.shape[:1] != (samples,):
        raise DataError(f"y has shape {array.shape}, but X has {samples} samples. Give one label for each.")
    if columns > 1 and array.size != samples * columns:
        raise DataError(
            f"y has {array.size // samples} classes, but the network has {columns} outputs. Give it one "
            "output for each class, through output_shape and interpret or through its observables."
        )
    if array.size != samples * columns:
        raise DataError(
            f"y has shape {array.shape}, but this model's loss takes one number for each sample. "
            f"Give y the shape ({samples},), or use a classifier with one_hot=True."
        )
    return array.reshape(samples, columns)


def sample_weights(sample_weight: Any, samples: int) -> np.ndarray:
    """`sample_weight` as `samples` floats, none negative and not all zero."""
    array = _finite(sample_weight, "sample_weight")
    if array.shape not in ((samples,), (samples, 1)):
        raise DataError(
            f"sample_weight has shape {array.shape}, but X has {samples} samples. Give one weight for each."
        )
    if array.min() < 0 or not array.any():
        raise DataError(
            f"sample_weight runs from {array.min():g} to {array.max():g}. "
            "Give weights of 0 or more, and at least one that is not zero."
        )
    return array.ravel()


def one_hot(y: Any, outputs: int) -> np.ndarray:
    """A row for each label. Numbers from 0 name an output, and other labels take theirs in sorted order."""
    names, codes = encoded(y)
    if names.dtype.kind in "biuf" and np.isin(names, np.arange(outputs)).all():
        codes = names.astype(int)[codes]
    elif len(names) != outputs:
        raise DataError(
            f"y has {len(names)} classes, but the network has {outputs} outputs. Give it one output for each "
            f"class, through output_shape and interpret, or number the classes from 0 to {outputs - 1}."
        )
    return (codes.reshape(-1, 1) == np.arange(outputs)).astype(float)


def encoded(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels of `y`, sorted, and the place of each entry among them."""
    names, codes = np.unique(dense(y), return_inverse=True)
    check_categories([names])
    return names, codes


def dense(values: Any) -> np.ndarray:
    """A list, DataFrame or sparse matrix as an array. Python objects take NumPy's type for them."""
    array = np.asarray(values.toarray() if issparse(values) else values)
    if array.dtype != object:
        return array
    check_categories([array.ravel()])
    return np.array(array.tolist())


def check_categories(categories: Iterable[np.ndarray]) -> None:
    """Refuse missing labels, which a one-hot encoder has silently made a class of their own."""
    for label in chain.from_iterable(categories):
        if label is None or label != label:
            raise DataError(f"y holds the missing label {label}. Drop those samples, or label them.")


def check_signs(y: np.ndarray) -> None:
    """Refuse labels that the sign of one output cannot express."""
    if not np.isin(y, (-1, 1)).all():
        raise DataError(
            f"y holds the labels {_listed(y)} (after encoding), but a network with one output predicts "
            "only -1 and +1. Map the two classes to those, as in np.where(y == y[0], -1, 1)."
        )


def check_classes(y: np.ndarray, possible: np.ndarray) -> None:
    """Refuse class numbers that the network never predicts."""
    if not (known := np.isin(y, possible)).all():
        raise DataError(
            f"y holds the classes {_listed(y[~known])}, but the network can only predict "
            f"{_listed(possible)}. Number the classes from 0, and give the network enough qubits, an "
            "output_shape and an interpret to reach each of them."
        )


def check_targets(y: np.ndarray, low: float, high: float) -> tuple[str, ...]:
    """Refuse regression targets far outside the outputs' range, and note those that spoil the fit.

    Noise or a few outliers may lie outside it, so "far" is a quarter of them, by half the range's width.
    """
    excess = np.abs(y - np.clip(y, low, high))
    mismatch = (
        f"y runs from {y.min():.4g} to {y.max():.4g}, but the network's output stays within "
        f"[{low:.4g}, {high:.4g}]. Scale y into that range, as with scikit-learn's MinMaxScaler, or scale "
        "the observable."
    )
    if np.mean(excess > (high - low) / 2) >= 0.25:
        raise DataError(mismatch)
    # The share of the variance that no weights can explain is a ceiling on R².
    return (mismatch,) if np.mean(excess**2) > 0.05 * y.var() + (1e-6 * (high - low)) ** 2 else ()


def _finite(values: Any, name: str) -> np.ndarray:
    try:
        array = np.real_if_close(np.asarray(values.toarray() if issparse(values) else values))
        if np.iscomplexobj(array):
            raise TypeError("it holds complex values")
        array = np.array(array, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is not an array of real numbers: {error}. Encode it as numbers.") from error
    if not (finite := np.isfinite(array)).all():
        where = np.argwhere(~finite)[0].tolist()
        raise DataError(
            f"{name}{where} is {array[tuple(where)]}. Drop or fill in values that are not finite."
        )
    return array


def _listed(values: np.ndarray) -> str:
    distinct = np.unique(values)
    return ", ".join([f"{value:g}" for value in distinct[:8]] + ["..."] * (len(distinct) > 8))
