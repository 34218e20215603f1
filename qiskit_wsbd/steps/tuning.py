"""Every number that was chosen for the default step. `benchmarks/tuner.py` fits them.

They are pure numbers, so scaling or shifting a loss changes nothing. All else in the default follows from
measured variances, from prices, or from textbook methods.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """The default's constants."""

    # Jobs under noise
    job_size: float = 1.4  # a first job's shots cost this many times a job's fixed price
    job_growth: float = 30  # the steps after which a job has doubled
    block: float = 1.6  # the block is this·∛parameters·√(the pairs of shifts that a job affords)
    circuit_fee: float = 5e-4  # where a circuit has no price, it is feared to cost this share of a job
    least_batch: int = 3  # the fewest samples of a step
    sample_shots: float = 5  # a sample's circuit gets this many shots before another sample is added
    center_share: float = 0.15  # the unshifted point's shots, as a share of those of the shifts
    wide_shift: float = 1.2  # a shared parameter's first shift when annealing, in radians of its sinusoid
    near_shift: float = 0.65  # the same when refining, which reaches half as far, and for one-sided rows

    # Telling starts apart
    alignment: float = 0.6  # near a minimum, at least this share of the squared amplitudes is curvature
    sigmas: float = 2.0  # the standard errors from which a difference counts as measured

    # Annealing. The openings for exact values share `relaxation`, `memory` and `averaging`.
    relaxation: float = 1.25  # the length of a step, in units of the damped Newton step
    momentum: float = 0.3  # the share of a parameter's last move that its next one keeps
    coupling: float = 0.025  # the damping for each parameter that moves at the same time
    shared_job: float = (
        0.3  # where shifts share circuits they have little noise, and a job is this much smaller
    )
    temperature: float = 85.0  # the first temperature of an energy, times its parameters
    data_temperature: float = 2.5  # that of a data set, times √parameters
    cooling: float = 1.5  # an energy's temperature falls with the sweeps to this power
    memory: float = 3.0  # the sweeps that a running mean spans, that a verdict waits, and before cooling
    averaging: float = 5.5  # the average of the iterates spans the last 1/this of the steps

    # Refining
    refining_size: float = 2.2  # its smallest job, in first jobs
    refining_growth: float = 0.2  # a later job costs this share of all earlier ones
    staleness: float = 0.04  # the share of a squared move by which it blurs what was known before it
    exploration: float = 0.035  # the share of its noise that a parameter's uncertainty keeps after shrinkage
    least_curvature: float = 0.1  # no curvature is taken to be below this share of the typical one

    # Exact values
    opening_sweeps: int = 4  # the sweeps of an energy's opening
    trust: float = 4.0  # the most by which one measurement scales a step's length or its curvature
    line_accuracy: float = 0.15  # a line search ends once its minimum is predicted within this share
    ridge: float = 0.05  # the damping of the Gauss-Newton matrix in L-BFGS, as a share of its mean diagonal

    # Stopping, and searching on
    tolerance: float = 0.15  # a gain below this share of one evaluation's standard error is negligible
    exact_tolerance: float = 1e-6  # with exact values, a gain below this share of the loss's scale is
    data_tolerance: float = 2e-3  # and over a data set, one below this share of the loss
    budget_patience: float = 0.2  # a budget in quantum work says that gains this much smaller are worthwhile
    window: float = 0.25  # under noise, progress is judged over this share of the steps so far
    hops: int = 6  # the search for a better minimum ends after this many starts in a row find none
    evaluation_share: float = 0.04  # the final evaluation's share of the budget, or else of the cost
