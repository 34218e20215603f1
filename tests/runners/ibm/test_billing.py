"""A budget against what the in-memory service bills."""

import copy
import time

import dill
import numpy as np
import pytest
from qiskit.quantum_info import SparsePauliOp
from qiskit_algorithms.optimizers import ADAM
from qiskit_ibm_runtime import Estimator, Sampler, Session
from qiskit_ibm_runtime.exceptions import RuntimeJobMaxTimeoutError

from qiskit_wsbd import WSBD, Budget, Energy
from qiskit_wsbd.runners import jobs
from qiskit_wsbd.runners.faults import MissingResult
from tests.runners.cases import meter_of, native_circuit, random_rows, runner_for
from tests.runners.service import Device


def fit(mode, options=None, shots=100, **keywords):
    estimator = Estimator(mode, {"resilience_level": 0, **(options or {})})
    energy = Energy(native_circuit(2), SparsePauliOp("ZI"), estimator, shots=shots)
    return WSBD(ADAM(lr=0.1), seed=1, **keywords).minimize(energy, np.array([0.6, 1.0]))


def late(api, seconds):
    """A bill that comes when the next job is sent, or else at the third time of asking."""
    asked = []

    def bill(job):
        asked.append(job.id)
        return None if job is api.jobs[-1] and asked.count(job.id) < 4 else seconds(job)

    api.bill, api.duration = bill, seconds


def billed(api):
    return sum(min(api.duration(job), job.limit) for job in api.jobs)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("rep_delay", [4e-3, 250e-6])
def test_a_budget_holds_with_slow_shots_and_late_bills_even_where_the_model_is_wrong(rep_delay):
    device = Device(rep_delay)
    late(device.api, lambda job: 2 + 4e-3 * job.shots)
    result = fit(device, shots=500, budget=Budget(qpu_seconds=60))
    assert 45 < result.cost.qpu_seconds == pytest.approx(billed(device.api))
    assert billed(device.api) <= 60
    assert (result.stop_reason, result.fun_samples, result.notes) == ("budget", 1, ())


@pytest.mark.parametrize(("own", "limits"), [(None, [45, 35, 25, 15]), (30, [30, 30, 25, 15])])
def test_each_job_carries_what_is_left(device, own, limits):
    device.api.bill = lambda job: 10
    fit(device, {"max_execution_time": own}, budget=Budget(qpu_seconds=45))
    assert [job.limit for job in device.api.jobs] == limits


@pytest.mark.filterwarnings("ignore")
def test_a_server_side_primitive_carries_it_too(device):
    from qiskit_ibm_runtime.server_side.sampler import SamplerV2

    requests = []

    def refuse(**request):
        requests.append(request)
        raise ValueError("refused")

    device.api.program_run = refuse
    runner = runner_for(SamplerV2(device), budget=Budget(qpu_seconds=45.5))
    with pytest.raises(ValueError, match="refused"):
        runner.run(random_rows(runner), 10)
    assert requests[0]["max_execution_time"] == 45


@pytest.mark.parametrize("reported", [True, False])
def test_a_job_that_the_budget_stops_ends_the_fit_with_its_result(device, reported):
    device.api.duration = lambda job: 500 if job.id == "2" else 2
    device.api.bill = device.api.duration if reported else lambda job: None
    result = fit(device, budget=Budget(qpu_seconds=45))
    assert (result.stop_reason, len(result.history), len(device.api.jobs)) == ("budget", 2, 3)
    assert 44 <= result.cost.qpu_seconds <= 45


def test_a_job_that_the_users_own_limit_stops_is_an_error(device):
    device.api.bill = lambda job: 20
    with pytest.raises(RuntimeJobMaxTimeoutError):
        fit(device, {"max_execution_time": 10}, budget=Budget(qpu_seconds=45))


def test_usage_that_never_comes_is_noted(device):
    device.api.bill = lambda job: 3 if job.id == "0" else None
    (note,) = fit(device, maxiter=2).notes
    assert "no usage in seconds for 2 of 3 jobs" in note


def test_a_failure_that_is_free_costs_no_seconds(device):
    device.api.fates, device.api.bill = [9999], lambda job: 0 if job.fate else 3
    result = fit(device, maxiter=1)
    assert (result.cost.jobs, result.cost.qpu_seconds, result.notes) == (3, pytest.approx(6), ())


@pytest.mark.parametrize("metric", [{"id": "qpu", "value": 15}, None])
def test_seconds_are_read_from_behind_resource_units(device, metric):
    usage = {"status": "complete", "value": 0.25, "details": [{"value": 0.25, "metric": metric}]}
    device.api.job_metadata = lambda job_id: {"usage": usage}
    result = fit(device, maxiter=1)
    assert result.cost.qpu_seconds == (pytest.approx(30) if metric else pytest.approx(4.2, abs=0.1))
    assert len(result.notes) == (0 if metric else 1)


@pytest.mark.parametrize("elapsed", [None, 0, 7])
def test_a_session_that_reports_no_time_is_counted_by_the_clock(device, monkeypatch, elapsed):
    api, real = device.api, time.monotonic
    # The first job waits for an hour, which is free. Every job then takes 20 s.
    monkeypatch.setattr(time, "monotonic", lambda: real() + 3600 * bool(api.jobs) + 20 * len(api.jobs))
    times = {"running": "2026-01-01T10:00:00Z", "finished": "2026-01-01T10:00:20Z"}
    api.elapsed, api.job_metadata = lambda: elapsed, lambda job_id: {"timestamps": times}
    result = fit(Session(device), budget=Budget(qpu_seconds=95))
    assert 80 == 20 * len(api.jobs) <= result.cost.qpu_seconds <= 95
    assert "by the clock" in result.notes[0]


def test_a_job_that_never_leaves_the_queue_is_cancelled_at_the_limit_on_wall_time(device, monkeypatch):
    monkeypatch.setattr(jobs, "QUEUE_GRACE", 0.01)
    device.api.fates = [None, "queued", "queued"]
    result = fit(device, budget=Budget(seconds=3))
    assert [job.cancelled for job in device.api.jobs] == [False, True, True]
    assert (result.stop_reason, result.cost.jobs, result.cost.shots) == (
        "budget",
        3,
        device.api.jobs[0].shots,
    )


def test_a_lost_result_does_not_block_a_checkpoint(device, tmp_path):
    device.api.fates = [None] + ["no result"] * jobs.ATTEMPTS
    with pytest.raises(MissingResult):
        fit(device, maxiter=2, checkpoint=tmp_path / "fit.npz")
    result = fit(device, maxiter=2, checkpoint=tmp_path / "fit.npz")
    assert (len(result.history), result.cost.jobs, len(device.api.jobs)) == (2, 7, 7)


def test_a_job_that_was_too_large_is_not_bought_again_on_resuming(device, tmp_path):
    device.api.fates = [1336, None, "unreachable"]
    with pytest.raises(Exception, match="cannot be reached"):
        fit(device, maxiter=1, checkpoint=tmp_path / "fit.npz")
    device.api.outage = 0
    result = fit(device, maxiter=1, checkpoint=tmp_path / "fit.npz")
    assert [job.shots for job in device.api.jobs] == [500, 300, 200, 100]
    assert (result.cost.jobs, result.cost.shots) == (4, 1100)


@pytest.mark.parametrize("seconds", [lambda job: 10, lambda job: 1, lambda job: 50 if job.id == "2" else 3])
def test_a_rerun_of_a_finished_fit_sends_nothing_whatever_was_billed(device, tmp_path, seconds):
    late(device.api, seconds)
    first, second = (
        fit(device, budget=Budget(qpu_seconds=45), checkpoint=tmp_path / "fit.npz") for _ in range(2)
    )
    assert first.cost.jobs == second.cost.jobs == len(device.api.jobs)
    assert first.cost.qpu_seconds == pytest.approx(second.cost.qpu_seconds)


def test_bills_that_are_many_jobs_late_still_come(device):
    device.api.bill = lambda job: 5 if int(job.id) < len(device.api.jobs) - 9 else None
    runner = runner_for(Sampler(device))
    for _ in range(14):
        runner.run(random_rows(runner, 1), 1)
    assert meter_of(runner).spent.qpu_seconds > 4 * 5 + 10 * 2


def test_an_energy_is_pickled_without_its_device_and_copied_with_it(device):
    device.api.token = "a secret"
    energy = Energy(native_circuit(2), SparsePauliOp("ZI"), Estimator(device), shots=100)
    saved = dill.dumps(energy)
    assert b"a secret" not in saved
    with pytest.raises(TypeError, match="left out"):
        dill.loads(saved)([0.6, 1.0])
    copy.deepcopy(energy)([0.6, 1.0])
    assert len(device.api.jobs) == 1
