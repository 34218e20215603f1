"""A loss as users give it, with their labels → a `Loss` and its targets."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from qiskit_machine_learning.utils import loss_functions as stock

from .. import checks
from ..circuits.readout import Readout
from ..problems.custom_loss import NOT_SEPARABLE, own_loss, trial_outputs
from ..problems.losses import Absolute, CrossEntropy, Loss, Squared
from . import data
from .recovery import behaves_as

_STOCK: dict[str, tuple[type, Callable[[], Loss]]] = {
    "squared_error": (stock.L2Loss, Squared),
    "absolute_error": (stock.L1Loss, Absolute),
    "cross_entropy": (stock.CrossEntropyLoss, CrossEntropy),
}
# The samples of a function's first trial: a length that none of its own axes is likely to have.
_FEW = 23


def stock_loss(loss: Any) -> Loss | None:
    """Our form of one of Qiskit's `Loss` objects or its name. None if it computes a value of its own."""
    if isinstance(loss, str):
        return _STOCK[checks.choice("loss", loss, _STOCK)][1]()
    known = (ours for theirs, ours in _STOCK.values() if behaves_as(loss, theirs, "__call__", "evaluate"))
    return next((ours() for ours in known), None)


def loss_and_targets(loss: Any, y: Any, samples: int, readout: Readout) -> tuple[Loss, np.ndarray]:
    """The `loss` and `y` of a `Problem`, checked."""
    if isinstance(loss, type) or not (isinstance(loss, str) or callable(loss)):
        raise TypeError(
            f"loss={loss!r} is not a loss. Give a name such as 'squared_error', an instance of a Loss, or a "
            "function of (outputs, y)."
        )
    function: Any
    if isinstance(loss, str | stock.Loss):
        ours = stock_loss(loss)
        function, targets = loss, _like_outputs(y, samples, readout, isinstance(ours, CrossEntropy))
        if ours is not None:
            return ours, targets
    else:
        function, targets = _as_given(loss, y, samples)
        outputs = trial_outputs(readout, _FEW)
        try:  # on a few samples first, since a wrong broadcast of them all could fill memory
            function(
                outputs.view(_Watched) if readout.size == 1 else outputs, targets[np.arange(_FEW) % samples]
            )
        except Exception as error:  # any other may only mean that it needs the whole data set
            if isinstance(error, data.DataError):
                raise
    if (own := own_loss(function, targets, readout)) is None:
        function(trial_outputs(readout, samples), targets)  # so that an error in it shows
        raise ValueError(
            f"The loss {NOT_SEPARABLE}. For a loss of the data set as a whole, give minimize a function of "
            "your own that calls qnn.forward."
        )
    return own


def _like_outputs(y: Any, samples: int, readout: Readout, cross_entropy: bool) -> np.ndarray:
    """A target for each output, as Qiskit's losses take them."""
    if y is None:
        raise ValueError("This loss compares the outputs with y. Give y, or a function of (outputs, y).")
    if cross_entropy and readout.size == 1:
        raise ValueError(
            "Cross-entropy needs a probability for each class, but the network has one output. "
            "Use a SamplerQNN, or a function such as -np.log2((1 + y * outputs[:, 0]) / 2)."
        )
    y = data.dense(y)
    if (cross_entropy or readout.probabilities) and readout.size > 1 and y.shape[1:] in ((), (1,)):
        y = data.one_hot(y, readout.size)
    if y.shape[:1] == (samples,) and y.size != samples * readout.size:
        raise data.DataError(
            f"y has shape {y.shape}, but the network has {readout.size} outputs. Give a target for each, "
            "or a loss that is a function of (outputs, y)."
        )
    return data.labels(y, samples, readout.size)


def _as_given(function: Callable[..., Any], y: Any, samples: int) -> tuple[_OnLabels, np.ndarray]:
    """`y` as rows of floats, and `function` as one that takes those."""
    if y is None:
        return _OnLabels(function), np.zeros((samples, 1))
    y = data.dense(y)
    if y.dtype.kind == "f":
        names, rows = None, y
    else:  # such as integers, with which the function may index
        names, rows = data.encoded(y)
    columns = math.prod(y.shape[1:])
    return _OnLabels(function, y.shape[1:], names), data.labels(rows.reshape(y.shape), samples, columns)


class _Watched(np.ndarray):
    """Outputs that object to being broadcast against every label, which a later `mean(axis=1)` would hide."""

    def __array_finalize__(self, source: Any) -> None:
        if self.shape == (_FEW, _FEW):
            raise data.DataError(
                "The loss pairs each sample's output with all samples, as the shapes (n, 1) and (n,) do when "
                "they broadcast to (n, n). A single output is outputs[:, 0], and a column of y is y[:, 0]."
            )


@dataclass(frozen=True)
class _OnLabels:
    """A user's function, which gets `y` in its own shape and type.

    Attributes:
        shape: That of one sample's entry, or None if there are no labels.
        names: The label behind each number, unless the labels are floats.
    """

    function: Callable[..., Any]
    shape: tuple[int, ...] | None = None
    names: np.ndarray | None = None

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        y, count = None, len(outputs)
        if self.shape is not None:
            y = (targets if self.names is None else self.names[targets.astype(int)]).reshape(-1, *self.shape)
        values = np.asarray(self.function(outputs, y))
        if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biuf":
            given = f"outputs of shape {outputs.shape}" + ("" if y is None else f" and y of shape {y.shape}")
            raise data.DataError(
                f"The loss gave {values.dtype} values of shape {values.shape} for {given}. Return one real "
                "number for each sample, not their mean. A single output is outputs[:, 0]."
            )
        return values
