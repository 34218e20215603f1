"""What the loop needs from whoever called `minimize`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..cost import Cost
from ..problems.black_box import BlackBox
from ..problems.problem import CircuitProblem
from ..runners.metering import Meter
from .result import Result
from .series import Series


@dataclass(frozen=True, kw_only=True)
class Host:
    """A caller of `minimize`, as far as training it goes.

    Attributes:
        name: Its name, for messages.
        problem: What it wants minimised.
        notify: Calls its own callback, given the number of steps so far, an iterate and the loss there.
        series: The run that it is part of, if it calls `minimize` several times in one.
        warm: Whether its starting point is the result of earlier training.
        redraws: Whether running the same code again would give another starting point.
        afterwards: The cost of the jobs that it goes on to send by itself, which the budget must cover too.
        prepay: Under a checkpoint, sends those jobs for it, given the meter and the solution. They are then
            in the journal, and a rerun does not pay for them again.
        account: Told what a fit has added to the cost once it ends, however it ends.
        deliver: Told the result just before it is returned, for a host that looks for parts of it elsewhere.
        notes: What the result should say about the route that it takes.
    """

    name: str
    problem: CircuitProblem | BlackBox
    notify: Callable[[int, np.ndarray, float], None] | None = None
    series: Series | None = None
    warm: bool = False
    redraws: bool = False
    afterwards: Cost = field(default_factory=Cost)
    prepay: Callable[[Meter, np.ndarray], None] | None = None
    account: Callable[[Cost], None] | None = None
    deliver: Callable[[Result], None] | None = None
    notes: tuple[str, ...] = ()
