"""Count the jobs that a black box sends by itself, and stop one that the budget does not cover.

A function may reach its primitive in any way, or make one for each call. So while it is being evaluated, and
only then, the `run` method of every V2 primitive and backend class is wrapped. The wrapper leaves alone all
calls from other threads, except those to a primitive that the function is known to hold.
"""

from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from types import FunctionType, SimpleNamespace
from typing import Any

from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.providers import BackendV2

from ..cost import BudgetExhausted, Cost, Prices
from . import jobs
from .faults import is_permanent
from .ibm.billing import Billing
from .ibm.runtime import time_cap
from .metering import Meter
from .overrides import overridden, tagged
from .quotes import quote
from .traits import is_device, is_runtime

_lock = threading.Lock()
_open: list[tuple[Tap, int]] = []
_originals: dict[type, Any] = {}
_inside = threading.local()


class Tap:
    """Charges `meter` for each job that is sent while it is `listening`.

    Args:
        prices: What work costs, if the user says so.
        known: Primitives whose jobs count from any thread.
        limited: Whether the fit has a limit. Without one, no job may reach a real device.

    Attributes:
        sent: The modelled cost of the jobs of the latest `listening`.
        overhead: The part of that which more rows in the same jobs would not raise.
        latest: The primitive and PUBs of the last job.
    """

    def __init__(
        self, meter: Meter, prices: Prices | None, known: Sequence[Any], limited: bool = True
    ) -> None:
        self.meter, self.prices, self.known, self.limited = meter, prices, known, limited
        self.sent = self.overhead = self._deposit = Cost()
        self.latest: tuple[Any, list[Any]] | None = None
        self._billings: dict[Any, Billing] = {}
        self._unsettled: list[Callable[[], None]] = []
        self._refusal: Exception | None = None

    @contextmanager
    def listening(self, deposit: Cost | None = None) -> Iterator[None]:
        """Count jobs for a while. `deposit` is charged at once, and stands unless a job replaces it."""
        self.sent, self.overhead, self._deposit, self._refusal = Cost(), Cost(), deposit or Cost(), None
        if deposit:
            self.meter.pay(deposit)
        entry = self, threading.get_ident()
        try:
            with _lock:
                _open.append(entry)
                _wrap_classes()
            yield
        except Exception:
            if self._refusal is None:  # else the host has turned the refusal into an error of its own
                raise
        finally:
            with _lock:
                _open.remove(entry)
                while _originals and not _open:
                    kind, run = _originals.popitem()
                    kind.run = run  # type: ignore[attr-defined]
            while self._unsettled:
                self._unsettled.pop(0)()
        if self._refusal is not None:
            raise self._refusal

    def _guard(self, target: Any) -> None:
        if not self.limited and is_billed(target):
            self._refusal = ValueError(
                "This fit would run on a real device with no limit, so its first job was not sent. Give "
                "budget=Budget(circuits=...) or maxiter=...."
            )
        if self._refusal is not None:
            raise self._refusal

    def _send(self, primitive: Any, pubs: list[Any], options: dict[str, Any], run: Callable[[], Any]) -> Any:
        price, overhead = quote(primitive, pubs, self.prices, **options)
        billing, changes = None, {}
        if is_billed(primitive):
            mode = getattr(
                primitive, "mode", None
            )  # one bill for each Session, however many primitives use it
            if mode not in self._billings:
                self._billings[mode] = Billing(primitive, self.meter, jobs.DEVICE_PAUSE)
            (billing := self._billings[mode]).open()
            if is_runtime(primitive):
                cap = time_cap(primitive, self.meter.qpu_seconds_left, price.qpu_seconds)
                changes = tagged(primitive, f"wsbd-{uuid.uuid4().hex[:16]}", cap)
        self.meter.count(self._deposit * -1)
        self._deposit = Cost()
        try:
            self.meter.pay(price)
        except BudgetExhausted as over:
            self._refusal = over
            raise
        try:
            with overridden(primitive, changes):
                job = run()
        except Exception as error:
            if is_permanent(error):  # refused, so there is no job
                self.meter.count(price * -1)
            raise
        self.sent, self.overhead, self.latest = self.sent + price, self.overhead + overhead, (primitive, pubs)
        if billing:
            self._unsettled.append(partial(billing.settle, job, price.qpu_seconds))
        return job


def charge(primitive: Any, pubs: Callable[[], list[Any]], **options: Any) -> None:
    """Count `primitive.run(pubs(), **options)`, a job that is about to be simulated without that call."""
    for tap in _listeners(primitive):
        tap._guard(primitive)
        tap._send(primitive, pubs(), options, lambda: None)


def _listeners(primitive: Any) -> list[Tap]:
    entries, thread = list(_open), threading.get_ident()
    taps = [tap for tap, owner in entries if owner == thread]
    return taps or [tap for tap, _ in entries if any(primitive is held for held in tap.known)]


def is_billed(target: Any) -> bool:
    """Whether a primitive, or a bare backend, stands for real hardware."""
    return is_device(SimpleNamespace(backend=target) if isinstance(target, BackendV2) else target)


def is_relay(kind: type) -> bool:
    """Whether it only passes its work on to a primitive, as the estimator inside SamplingVQE does."""
    return kind.__module__.startswith("qiskit_algorithms.")


def _wrap_classes() -> None:
    kinds: list[Any] = [BaseEstimatorV2, BaseSamplerV2, BackendV2]
    for kind in kinds:
        kinds += kind.__subclasses__()
        run = kind.__dict__.get("run")
        if isinstance(run, FunctionType) and kind not in _originals and not is_relay(kind):
            _originals[kind], kind.run = run, _wrapped(run)


def _wrapped(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def tapped(self: Any, *args: Any, **options: Any) -> Any:
        taps = _listeners(self)
        for tap in taps:
            tap._guard(self)
        # A subclass's call of its base, a wrapper's of its primitive or Runtime's of Aer is no second job.
        caller = sys._getframe(1).f_globals.get("__name__", "")
        nested = getattr(_inside, "run", False) or caller.startswith("qiskit_ibm_runtime.")
        if not taps or nested or isinstance(self, BackendV2):
            return run(self, *args, **options)
        pubs = list(args[0] if args else options.pop("pubs"))
        send = partial(run, self, pubs, *args[1:], **options)
        for tap in taps:
            send = partial(tap._send, self, pubs, options, send)
        try:
            _inside.run = True
            return send()
        finally:
            _inside.run = False

    return tapped
