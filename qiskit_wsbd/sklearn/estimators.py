"""`QuantumClassifier` and `QuantumRegressor`: scikit-learn's conventions around one circuit and one fit."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.passmanager import BasePassManager
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Tags, check_random_state, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .. import checks
from ..circuits.readout import Observables
from ..optimizers.base import BaseOptimizer
from ..optimizers.wsbd import WSBD
from ..problems.losses import Loss, Squared
from ..problems.model import Model
from ..problems.problem import CircuitProblem
from ..problems.propagation import Propagation
from ..runners.as_run import as_run
from ..runners.connection import Connection, Execution
from ..runners.metering import Meter
from ..runners.traits import saved_primitive
from ..training.host import Host
from .circuits import UploadProblem, assembled, observables, random_start
from .head import LogLoss, Scaled, fitted_head, log_probabilities
from .run import EstimatorRun
from .samples import Samples

# The scales under which the circuit is trained: from outputs to logits, and to standardised targets.
LOGIT_SCALE, TARGET_SCALE = 12.0, 6.0
SMOOTHING = 0.1
VALIDATION_SHARE = 0.2
_FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": float}
_UNSAVED = ("_model", "_transpiled_by")


class QuantumEstimator(BaseEstimator, ABC):
    """What both estimators share. They predict from `scale_`·⟨`observables_`⟩ + `offset_`.

    Args:
        feature_map: A circuit with one parameter for each feature, which it gets unscaled. By default the
            features are standardised, and uploaded with trainable weights.
        ansatz: The circuit that follows it. Its parameters are the weights, except any that it shares with
            `feature_map`. By default `efficient_su2` after a `feature_map`, and else more uploads.
        optimizer: A `WSBD` or `Layerwise`, which holds any budget. By default, `WSBD()`.
        primitive: A V2 Estimator or Sampler, for `fit` and `predict`. By default the built-in simulator.
        pass_manager: Transpiles the circuit, once in each fit, and again if it is replaced afterwards.
        early_stopping: The share of the samples to hold out, or True for a fifth. The fit then stops once
            their loss has stopped falling, and keeps the weights at which it was lowest.
        random_state: Draws the start and the held-out samples, and seeds an optimizer that has no `seed`.

    Attributes:
        weights_: The trained values of `weight_params_`.
        result_: The optimizer's `Result`. Its cost covers every circuit that `fit` ran.
        optimizer_: The copy of `optimizer` that trained. After Ctrl-C, see its `last_result`.
        circuit_: The circuit as it runs.
        input_params_: Its parameters that take (X − `input_offset_`) / `input_scale_`.
        validation_losses_: The held-out loss at each validation.
    """

    def __init__(
        self,
        feature_map: QuantumCircuit | None = None,
        ansatz: QuantumCircuit | None = None,
        *,
        optimizer: BaseOptimizer | None = None,
        primitive: Any = None,
        pass_manager: Any = None,
        early_stopping: bool | float = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.feature_map, self.ansatz, self.optimizer = feature_map, ansatz, optimizer
        self.primitive, self.pass_manager = primitive, pass_manager
        self.early_stopping, self.random_state = early_stopping, random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None, initial_weights: ArrayLike | None = None
    ) -> Self:
        """Train the circuit, from `initial_weights` or a random start, and then its scale and offset."""
        self.__dict__.pop("weights_", None)  # a fit that fails must not leave parts of two models
        rng = check_random_state(self.random_state)
        self.optimizer_ = self._optimizer(rng)
        self._train(self._read(X, y, sample_weight), initial_weights, rng)
        return self

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. The default optimizer's settings can be reached too."""
        nested = any(name.startswith("optimizer__") for name in params)
        if nested and params.get("optimizer", self.optimizer) is None:
            params["optimizer"] = WSBD()
        return super().set_params(**params)

    def _read(self, X: ArrayLike, y: ArrayLike, weights: Any) -> Samples:
        """Build the circuit and the scaling for this data, and scale it."""
        regression = {} if is_classifier(self) else {"multi_output": True, "y_numeric": True}
        features, labels = validate_data(self, X, y, **_FEATURES, **regression)
        weights = _check_sample_weight(weights, features, dtype=float, ensure_non_negative=True)
        samples = Samples.of(_dense(features), *self._encoded(labels, weights))
        features, targets, weights = samples.merged()
        self._build(1 if is_classifier(self) and targets.shape[1] == 2 else targets.shape[1])
        self.input_offset_, self.input_scale_ = np.zeros(self.n_features_in_), np.ones(self.n_features_in_)
        if self.feature_map is None:  # the more features turn a qubit, the less each should
            self.input_offset_, self.input_scale_ = _moments(features, weights)
            self.input_scale_ *= self.n_features_in_
        # The head under which the circuit is trained.
        head: tuple[Any, Any] = (0.0, 1.0) if is_classifier(self) else _moments(targets, weights)
        self.offset_, self.scale_ = head
        return replace(samples, X=self._inputs(features), y=(targets - self.offset_) / self.scale_)

    def _problem(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> CircuitProblem:
        kind, loss = UploadProblem if self.feature_map is None else CircuitProblem, self._losses(len(X))[0]
        return kind(self._model, X, y, loss, Execution(primitive=self.primitive)).weighted(weights)

    def _problem_of(self, X: ArrayLike, y: ArrayLike) -> CircuitProblem:
        """What `fit` would minimise, for a dry run or the diagnostics."""
        twin = clone(self)
        return twin._problem(*twin._read(X, y, None).merged())

    @abstractmethod
    def _encoded(self, y: np.ndarray, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets as (samples, columns), and each sample's whole weight."""

    @abstractmethod
    def _losses(self, samples: int) -> tuple[Scaled, Loss]:
        """The loss that the circuit is trained on, and the head's."""

    def _optimizer(self, rng: np.random.RandomState) -> BaseOptimizer:
        wanted = "a WSBD or a Layerwise, which can hold a Qiskit step, as in WSBD(ADAM())"
        checks.optional_instance("optimizer", self.optimizer, BaseOptimizer, wanted)
        optimizer, seed = clone(self.optimizer or WSBD()), rng.randint(2**31 - 1)
        if self.early_stopping and optimizer.checkpoint:
            raise ValueError("A checkpoint does not hold the best weights of early_stopping. Leave one out.")
        # A checkpoint knows its fit by the seed too, so one that is drawn anew in each run would not resume.
        keep = optimizer.seed is not None or (optimizer.checkpoint and self.random_state is None)
        return optimizer if keep else optimizer.set_params(seed=seed)

    def _build(self, outputs: int) -> None:
        wanted = "one from generate_preset_pass_manager"
        checks.optional_instance("pass_manager", self.pass_manager, BasePassManager, wanted)
        circuit, self.input_params_, self.weight_params_ = assembled(
            self.feature_map, self.ansatz, self.n_features_in_, outputs
        )
        self.observables_ = observables(circuit.num_qubits, outputs)
        if self.pass_manager is None:
            self.circuit_ = as_run(circuit, self.primitive)
        else:
            self.circuit_ = self.pass_manager.run(circuit)
            layout = self.circuit_.layout, self.circuit_.num_qubits
            self.observables_ = [operator.apply_layout(*layout) for operator in self.observables_]
        self._model, self._transpiled_by = self._as_model(), self.pass_manager

    def _as_model(self) -> Model:
        return Model(self.circuit_, self.weight_params_, Observables(self.observables_), self.input_params_)

    def _train(self, samples: Samples, start: Any, rng: np.random.RandomState) -> None:
        size, redraws = len(self.weight_params_), start is None and self.random_state is None
        start = (
            random_start(self.weight_params_, self.n_features_in_, rng)
            if start is None
            else checks.start(start)
        )
        if len(start) != size:
            raise ValueError(f"initial_weights has {len(start)} values, but the circuit has {size} weights.")
        training, held_out = self._split(samples, rng)
        X, y, weights = training.merged()
        host = Host(name=type(self).__name__, problem=self._problem(X, y, weights), redraws=redraws)
        validation = self._problem(*held_out.merged()) if held_out else None
        run = EstimatorRun(**vars(self.optimizer_._prepare(host, start)), held_out=validation)
        try:
            self.result_ = self.optimizer_._complete(run)
        except BaseException as error:
            if run.fit.history:
                error.add_note(
                    "An estimator trains a copy: go on with initial_weights=optimizer_.last_result.x."
                )
            raise
        loss, head_loss = self._losses(len(X))
        scale, offset = np.ones(len(self.observables_)), np.zeros(len(self.observables_))
        if run.outputs is not None:
            rows = run.training.batch
            scale, offset = fitted_head(head_loss, loss.scale * run.outputs, y[rows], weights[rows])
        self.scale_, self.offset_ = self.scale_ * loss.scale * scale, self.scale_ * offset + self.offset_
        self.weights_, self.validation_losses_ = self.result_.x.copy(), np.array(run.validation_losses)

    def _split(self, samples: Samples, rng: np.random.RandomState) -> tuple[Samples, Samples | None]:
        """The samples to train on, and any to hold out."""
        if not (share := self.early_stopping):
            return samples, None
        share = VALIDATION_SHARE if isinstance(share, bool | np.bool_) else share
        return samples.split(checks.share("early_stopping", share, 1), is_classifier(self), rng)

    def _inputs(self, X: np.ndarray) -> np.ndarray:
        return (X - self.input_offset_) / self.input_scale_

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "weights_")
        if self.pass_manager not in (None, self._transpiled_by):  # it has moved to another backend
            self._build(len(self.observables_))
        inputs = self._inputs(_dense(validate_data(self, X, reset=False, **_FEATURES)))
        rng = np.random.default_rng(self.optimizer_.settings["seed"])
        network = Propagation(self._model, Connection(Execution(primitive=self.primitive), Meter(), rng))
        return self.scale_ * network.forward(inputs, self.weights_) + self.offset_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.target_tags.multi_output = True, isinstance(self, RegressorMixin)
        return tags

    def __sklearn_clone__(self) -> Self:
        """Clones share the primitive, since a copy would leave its session."""
        bare = object.__new__(type(self))
        bare.__dict__.update(vars(self), primitive=None)
        return BaseEstimator.__sklearn_clone__(bare).set_params(primitive=self.primitive)

    def __getstate__(self) -> dict[str, Any]:
        state = {name: held for name, held in super().__getstate__().items() if name not in _UNSAVED}
        state["primitive"] = saved_primitive(self.primitive)
        # Qiskit's preset pass managers cannot be pickled, and a fitted circuit is already transpiled.
        return state | {"pass_manager": None} if self.__sklearn_is_fitted__() else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._model, self._transpiled_by = self._as_model(), None


class QuantumClassifier(ClassifierMixin, QuantumEstimator):
    """A circuit whose scaled outputs are the logits of the classes. Two classes take one output.

    Args:
        class_weight: "balanced", or a weight for each label. It multiplies `sample_weight`. The other
            arguments and the attributes are those of `QuantumEstimator`.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
    """

    def __init__(
        self,
        feature_map: QuantumCircuit | None = None,
        ansatz: QuantumCircuit | None = None,
        *,
        optimizer: BaseOptimizer | None = None,
        primitive: Any = None,
        pass_manager: Any = None,
        early_stopping: bool | float = False,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.feature_map, self.ansatz, self.optimizer = feature_map, ansatz, optimizer
        self.primitive, self.pass_manager, self.class_weight = primitive, pass_manager, class_weight
        self.early_stopping, self.random_state = early_stopping, random_state

    def _encoded(self, y: np.ndarray, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y holds only one class, {y[0]}. Give samples of two or more.")
        one_hot = numbers[:, None] == np.arange(len(self.classes_))
        return one_hot, sample_weight * compute_sample_weight(self.class_weight, y)

    def _losses(self, samples: int) -> tuple[Scaled, Loss]:
        # The head's labels are smoothed by only about one sample, as in Platt scaling.
        return Scaled(LogLoss(SMOOTHING), LOGIT_SCALE), LogLoss(2 / (samples + 2))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The logits, as (samples, classes), or for two classes that of the second, as (samples,)."""
        logits = self._outputs(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, as (samples, classes)."""
        return np.exp(log_probabilities(self._outputs(X)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable label of each sample."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class QuantumRegressor(RegressorMixin, QuantumEstimator):
    """A circuit with one scaled output for each target, trained by least squares. See `QuantumEstimator`."""

    def _encoded(self, y: np.ndarray, sample_weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.target_shape_ = y.shape[1:]
        return _dense(y).astype(float).reshape(y.shape[0], -1), sample_weight

    def _losses(self, samples: int) -> tuple[Scaled, Loss]:
        return Scaled(Squared(), TARGET_SCALE), Squared()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The targets of each sample, shaped as in `fit`."""
        return self._outputs(X).reshape(-1, *self.target_shape_)


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if issparse(array) else array


def _moments(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and its standard deviation or 1."""
    scaler = StandardScaler().fit(columns, sample_weight=weights)
    return scaler.mean_, scaler.scale_
