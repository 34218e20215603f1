"""Short ways to build a problem and to ask about it."""

from qiskit_wsbd.problems.base import Request
from qiskit_wsbd.problems.model import Model
from qiskit_wsbd.problems.problem import CircuitProblem
from qiskit_wsbd.problems.shifts import ParameterShift
from qiskit_wsbd.runners.connection import Execution


def problem_with(*, circuit, weights, readout, inputs=(), primitive=None, least_shots=1, **data):
    execution = Execution(primitive=primitive, least_shots=least_shots)
    return CircuitProblem(Model(circuit, weights, readout, inputs), execution=execution, **data)


def losses(objective, points, batch=None):
    return objective.measure(Request.at(points, batch)).losses


def loss_and_gradient(objective, x, active, batch=None):
    found = objective.measure(Request(x, active, ParameterShift(curvature=False), batch))
    return found.loss, found.gradient


def derivatives(objective, x, active, rule=None):
    return objective.measure(Request(x, active, rule or ParameterShift()))
