"""What `WSBD` and `Layerwise` share: their keywords, and `minimize`."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from qiskit_algorithms.optimizers import Optimizer, OptimizerSupportLevel
from qiskit_machine_learning.optimizers import Optimizer as LearningOptimizer
from scipy.optimize import OptimizeResult

from .. import checks
from ..adapters import adapt, problem_of
from ..adapters.scipy import scipy_result, scipy_settings
from ..cost import Prices
from ..problems.base import Objective
from ..problems.bounds import Bounds
from ..steps.stock import stock_name, stock_settings
from ..steps.tuning import Tuning
from ..training.dry_run import Estimate, estimate
from ..training.host import Host
from ..training.limits import check_limits
from ..training.loop import Plan
from ..training.result import Result
from ..training.run import Run
from ..training.setup import Recipe, Settings, prepare
from .pickling import from_stored, to_stored

SHARED = vars(Settings())


class BaseOptimizer(Optimizer, LearningOptimizer):
    """The keywords and methods that `WSBD` and `Layerwise` share.

    Args:
        step: How the active parameters move: a Qiskit `GradientDescent`, `ADAM` or `SPSA`, or your own
            `Step`. By default a step that needs no tuning, and picks its own batches and shots.

    Keyword Args:
        maxiter (int): The number of steps. It overrides the step's own, and turns automatic stopping off.
        tol (float): The gain in loss, in the loss's own unit, that is not worth more work. By default it
            follows the noise of one evaluation. An explicit step keeps its own `tol`, except within
            `Layerwise`.
        budget (Budget): Limits on the cost of one fit.
        prices (Prices): What quantum work costs. By default they follow the backend.
        batch_size (int): Samples a step. With an explicit `step`, the default is all of them.
        shots (int): The most shots for a circuit, in place of the primitive's number.
        seed (int): Makes a fit from a given start repeatable. By default it follows Qiskit's
            `algorithm_globals.random_seed`, which also fixes the start that a host draws.
        callback (Callable): Gets a `LiveRecord` after each step, and stops the fit by returning True.
        progress (bool): Whether to show a progress bar. By default long fits do, unless output is piped.
        checkpoint (str | Path): A file to save progress in, and to resume from.
        executor (Executor): A `concurrent.futures.Executor` to spread simulated jobs over.
        simulator (bool): Whether the built-in simulator may stand in for Qiskit's ideal reference primitives.

    Attributes:
        callback: Belongs to machine-learning models, which put their own `(weights, value)` function here.
    """

    prune = True
    tuning = Tuning()
    step: Any
    batch_size: int | None
    prices: Prices | None
    progress: bool | None

    def __init__(self, step: Any = None, **shared: Any) -> None:
        super().__init__()
        for name in shared.keys() - SHARED.keys():
            fix = checks.suggestion(name, list(self._defaults()))
            raise TypeError(f"{type(self).__name__} has no setting {name}={shared[name]!r}. {fix}")
        self.__dict__.update(vars(Settings(step=step, **shared)))
        self._on_record = shared.get("callback")
        self.callback: Callable[[np.ndarray, float], Any] | None = None
        self._last: Run | Result | None = None

    @abstractmethod
    def _plan(self, objective: Objective, x0: np.ndarray, bounds: Bounds | None, warm: bool) -> Plan:
        """This optimizer's parts for one fit."""

    def _recipe(self) -> Recipe:
        shared: dict[str, Any] = {name: getattr(self, name) for name in SHARED} | {
            "callback": self._on_record
        }
        return Recipe(type(self).__name__, Settings(**shared), self.settings, self.prune, self._plan)

    def minimize(self, fun: Any, x0: Any, jac: Any = None, bounds: Any = None) -> Result:
        """Train, starting from `x0`.

        Args:
            fun: What a Qiskit host passes, an `Energy`, a `Problem`, or any function of the parameters.
            x0: The initial point.
            jac: Never called, since it would pay for frozen parameters. It tells which model is training.
            bounds: A (low, high) pair for each parameter, with None for no limit.

        Returns:
            The parameters, with the cost and history of finding them.
        """
        start = checks.start(x0)
        last, host = self.last_result, adapt(fun, jac, len(start), self.callback, self.prices)
        if last is not None:  # a further fit of this optimizer, not the same code again
            host = replace(host, redraws=False)
        if last is not None and last.nit > 0 and np.array_equal(last.x, start):
            host = replace(host, warm=True)
        return self._complete(self._prepare(host, start, bounds))

    def _prepare(self, host: Host, start: np.ndarray, bounds: Any = None) -> Run:
        recipe = self._recipe()
        check_limits(recipe, host, start)
        return prepare(recipe, host, start, bounds)

    def _complete(self, run: Run) -> Result:
        self._last, host = run, run.host
        try:
            run.complete(self.progress)
        finally:
            self._last = result = run.result()
            if host.account:
                host.account(result.cost - run.fit.objective.meter.earlier)
        if host.deliver:
            host.deliver(result)
        return result

    def scipy_method(
        self, fun: Any, x0: Any, args: tuple = (), *, bounds: Any = None, callback: Any = None, **options: Any
    ) -> OptimizeResult:
        """This optimizer as the `method` of `scipy.optimize.minimize`.

        `options` may hold any of its settings, such as `maxiter`. The result has `cost` and `history` too.
        """
        twin = type(self)(**scipy_settings(self.settings, callback, options))
        try:
            return scipy_result(twin.minimize((lambda x: fun(x, *args)) if args else fun, x0, bounds=bounds))
        finally:
            self._last = twin.last_result

    def estimate(self, model: Any, X: Any = None, y: Any = None, *, x0: Any = None) -> Estimate:
        """A dry run: what a step and a whole fit would cost, beside a full gradient. Nothing is sent.

        Args:
            model: A classifier or regressor, a VQE, SamplingVQE or QAOA, an `Energy` or a `Problem`.
            X: A model's features, or an eigensolver's operator.
            y: A model's labels or targets.
            x0: The start, since a good one is refined at another cost. By default the model's
                `initial_point`, or else a random one.
        """
        problem = problem_of(model, X, y)
        start = getattr(model, "initial_point", ()) if x0 is None else checks.start(x0)
        if x0 is not None and np.shape(start) != (problem.size,):
            raise ValueError(f"x0 has {len(start)} values, but the model has {problem.size} parameters.")
        return estimate(self._recipe(), problem, start if np.shape(start) == (problem.size,) else None)

    @property
    def last_result(self) -> Result | None:
        """The latest fit as far as it got, also after an error or Ctrl-C."""
        return self._last.result() if isinstance(self._last, Run) else self._last

    def get_support_level(self) -> dict[str, OptimizerSupportLevel]:
        """What Qiskit's hosts may pass."""
        level = OptimizerSupportLevel
        return {"gradient": level.ignored, "bounds": level.supported, "initial_point": level.required}

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        own = inspect.signature(cls.__init__).parameters
        return {name: p.default for name, p in own.items() if p.default is not p.empty} | SHARED

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that build an equal optimizer."""
        return {name: getattr(self, name) for name in self._defaults()} | {"callback": self._on_record}

    def set_options(self, **settings: Any) -> None:
        """Change some settings. Qiskit's base class would store them and never use them."""
        changed = type(self)(**self._changed(settings))
        changed.callback, changed._last = self.callback, self._last
        self.__dict__ = changed.__dict__

    def _changed(self, settings: dict[str, Any]) -> dict[str, Any]:
        return self.settings | settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, as scikit-learn asks for them. If `deep`, those of the step follow, as `step__lr`."""
        inner = _params_of(self.settings["step"]) if deep else {}
        return self.settings | {f"step__{name}": value for name, value in inner.items()}

    def set_params(self, **params: Any) -> Self:
        """Change some of `get_params`. A step is replaced by a changed copy, since others may share it."""
        inner = {name[6:]: params.pop(name) for name in list(params) if name.startswith("step__")}
        step = params.get("step", self.settings["step"])
        known = [*self.settings, *(f"step__{name}" for name in _params_of(step))]
        for name in sorted({*params, *(f"step__{name}" for name in inner)}.difference(known)):
            raise ValueError(f"{self!r} has no setting {name}. {checks.suggestion(name, known)}")
        if inner and isinstance(step, BaseOptimizer):
            params["step"] = step.__sklearn_clone__().set_params(**inner)
        elif inner:
            params["step"] = type(step)(**_params_of(step) | inner)
        self.set_options(**params)
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.settings)

    def __repr__(self) -> str:
        defaults = self._defaults()
        shown = {name: repr(value) for name, value in self.settings.items() if value is not defaults[name]}
        if stock := stock_name(self.settings["step"]):
            shown["step"] = f"{stock[1]}(...)"
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"settings": to_stored(self.settings), "last_result": self.last_result}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **from_stored(state["settings"]))
        self._last = state["last_result"]

    def __deepcopy__(self, memo: dict[int, Any]) -> BaseOptimizer:
        return self.__sklearn_clone__()  # unlike a saved optimizer, a copy keeps its callback and executor


def _params_of(step: Any) -> dict[str, Any]:
    if isinstance(step, BaseOptimizer):
        return step.get_params()
    return stock_settings(step) if stock_name(step) else {}
