"""EstimatorQNN and SamplerQNN: the circuit that they run and what they read from it.

Some ordinary networks are miswired upstream, so that `predict` would be wrong however well they were
trained. Those whose intent is plain are repaired in place, and the rest refused.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_machine_learning.neural_networks import EstimatorQNN, NeuralNetwork, SamplerQNN

from ..circuits.observables import expectations
from ..circuits.readout import Classes, Observables
from ..problems import custom_loss
from ..problems.model import Model
from ..runners.as_run import as_run
from ..runners.connection import Execution
from ..runners.traits import backend_of, is_always_exact, is_built_in
from .recovery import behaves_as, module_of, private

logger = logging.getLogger(__name__)

_FORWARD = (
    "forward",
    "_validate_input",
    "_validate_weights",
    "_preprocess_forward",
    "_validate_forward_output",
)
# Not `_circuit`, which `wiring` itself replaces by an equivalent one.
_WIRED = ("_org_circuit", "_interpret", "_output_shape")
_POSTPROCESS: dict[type, str] = {EstimatorQNN: "_forward_postprocess", SamplerQNN: "_postprocess"}


class StandIn(NeuralNetwork):
    """The first base of a class that computes what its second does, by other means."""

    @classmethod
    def stock_class(cls) -> Any:
        """The class that it stands in for."""
        return cls.__bases__[1]


class Stamp:
    """What a network's wiring is read from. Two are equal unless a part was replaced, as `VQC.fit` does."""

    def __init__(self, network: Any, execution: Execution) -> None:
        held, primitive = vars(network), execution.primitive
        self._parts = [*map(held.get, _WIRED), *held.get("_observables", ())]
        self._parts += [primitive, seed_of(primitive)]
        self._key = execution.most_shots, [*map(id, self._parts)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stamp) and self._key == other._key


def wiring(network: Any, repair: bool = True) -> tuple[Model, Execution] | None:
    """What `network` computes and how it runs, or None if it computes its outputs its own way.

    Without `repair`, a miswired network is described as it is, since weights may have been fitted to that.
    """
    readout: Observables | Classes
    if _is_stock(network, EstimatorQNN):
        readout = _observables(network)
    elif _is_stock(network, SamplerQNN):
        readout = _classes(network, repair)
    else:
        return None
    primitive = primitive_of(network)
    circuit = as_run(private(network, "_circuit"), primitive)
    if backend_of(primitive) is None:  # so that `predict` runs what was trained
        network._circuit = circuit
    # The network renames its parameters to inputs[i] and weights[j], and binds them in this order.
    parameters, inputs = list(circuit.parameters), network.num_inputs
    model = Model(circuit, parameters[inputs:], readout, parameters[:inputs])
    return model, execution_of(network)


def execution_of(network: Any) -> Execution:
    """How the forward pass of a stock network runs."""
    return Execution(primitive=primitive_of(network), precision=getattr(network, "default_precision", None))


def stock_wiring(network: Any, repair: bool = True) -> tuple[Model, Execution]:
    """Like `wiring`, but what that cannot describe is refused."""
    if not isinstance(network, EstimatorQNN | SamplerQNN):
        raise TypeError(
            f"{type(network).__name__} is not a network of circuits. Give an EstimatorQNN or a SamplerQNN, "
            "such as a VQC's neural_network."
        )
    if (found := wiring(network, repair)) is None:
        raise TypeError(
            f"{type(network).__name__} computes its own forward pass, so its outputs cannot be read from its "
            "circuit. Give a stock EstimatorQNN or SamplerQNN."
        )
    return found


def final_wiring(network: Any) -> tuple[Model, Execution]:
    """Like `stock_wiring`, but a network that reads a mid-circuit measurement is refused too."""
    model, execution = stock_wiring(network)
    if not reads_final_state(model):
        raise ValueError("The network reads a mid-circuit measurement. Measure into 'meas' at the end.")
    return model, execution


def has_stock_backward(network: StandIn) -> bool:
    """Whether the class that `network` stands in for finds derivatives as Qiskit's does."""
    stock = EstimatorQNN if isinstance(network, EstimatorQNN) else SamplerQNN
    names = "_backward", "_backward_postprocess", "_postprocess_gradient"
    return all(getattr(network.stock_class(), name, None) is getattr(stock, name, None) for name in names)


def primitive_of(network: Any) -> Any:
    """The Sampler or Estimator of `network`, if it has one."""
    return getattr(network, "sampler", getattr(network, "estimator", None))


def seed_of(primitive: Any) -> Any:
    """What seeds the noise of `primitive`: an integer, a generator or None."""
    return primitive._rng if is_built_in(primitive) else getattr(primitive, "seed", None)


def output_range(network: Any) -> tuple[float, float] | None:
    """Bounds on the value of a stock `EstimatorQNN`'s one observable. None for any other network."""
    if not _is_stock(network, EstimatorQNN):
        return None
    low, high = custom_loss.output_range(
        expectations(network.observables, private(network, "_circuit"), "observable")
    )
    return low.item(), high.item()


def reads_final_state(model: Model) -> bool:
    """Whether the outputs come from final measurements alone, as a readout assumes."""
    if isinstance(model.readout, Observables):
        return True
    circuit, final = model.circuit, model.lowered.measurements
    return _measured(circuit) == [final.get(circuit.find_bit(bit).index) for bit in _register(circuit)]


def _is_stock(network: Any, stock: type) -> bool:
    replaced = isinstance(network, StandIn) and "_forward" not in vars(network)
    return behaves_as(network, stock, *_FORWARD, _POSTPROCESS[stock], *["_forward"] * (not replaced))


def _observables(network: EstimatorQNN) -> Observables:
    circuit = private(network, "_circuit")
    readout = expectations(network.observables, circuit, "observable")
    if circuit.layout is not None:
        used = circuit.layout.final_index_layout()
        read = np.flatnonzero((readout.paulis.x | readout.paulis.z).any(axis=0)).tolist()
        if not set(read) <= set(used):
            raise ValueError(
                f"The observable reads the physical qubits {read}, but transpiling put the circuit on "
                f"{used}; the default observable ignores the layout. Give VQR an explicit observable=, or "
                "give EstimatorQNN the transpiled circuit and observable.apply_layout(circuit.layout)."
            )
    if "measure" in circuit.count_ops():
        # VQR(pass_manager=...) adds these. Estimators reject them, or let them collapse the state.
        network._circuit = circuit.remove_final_measurements(inplace=False)
        logger.info(
            "Removed the final measurements from the network's circuit, since it runs on an Estimator."
        )
    return readout


def _classes(network: SamplerQNN, repair: bool) -> Classes:
    qubits, shape = _outcome_qubits(network, repair), tuple(network.output_shape)
    size = math.prod(shape)
    interpret: Any = network.interpret
    by_default = module_of(interpret).endswith(".classifiers.vqc")
    if repair and by_default and private(interpret, "__defaults__") != (size,):
        # VQC takes outcomes modulo its output_shape, 2 by default, whatever the data holds.
        interpret = partial(interpret, num_classes=size)
        network.set_interpret(interpret, size)
        logger.warning(
            f"Repaired VQC: it now maps outcomes to all {size} classes of the data. To avoid this, build it "
            f"with output_shape={size}."
        )
    return Classes(qubits, _ClassOf(interpret, shape), size)


def _outcome_qubits(network: SamplerQNN, repair: bool) -> list[int | None]:
    """The qubit behind each bit of the integer that `interpret` is given."""
    qubits = _measured(private(network, "_circuit"))
    if is_always_exact(network.sampler):  # it leaves out the bits that are never written
        qubits = [qubit for qubit in qubits if qubit is not None]
    original = private(network, "_org_circuit")
    if original.layout is not None:
        # The network takes bit q for physical qubit q, which holds only if it was measured after transpiling.
        physical = original.layout.final_index_layout()
        read = [qubits[q] if q < len(qubits) else None for q in physical]
        if read == physical or not repair:
            return read
    width = network.num_virtual_qubits
    if any(qubit is not None for qubit in qubits[width:]):
        raise ValueError(
            f"The register 'meas' has {len(qubits)} bits for {width} qubits, and SamplerQNN drops the "
            "outcomes that set the extra ones. Measure each qubit at most once, before transpiling."
        )
    if original.layout is not None:
        without_layout = QuantumCircuit(original.qubits, original.clbits, *original.cregs)
        network._org_circuit = without_layout.compose(original)
        logger.warning(
            "Repaired the network: its circuit was measured before transpiling, so its bits are now read in "
            "logical order, and not by physical qubit."
        )
    return qubits[:width]


def _register(circuit: QuantumCircuit) -> Any:
    for register in circuit.cregs:
        if register.name == "meas":
            return register
    raise ValueError(
        f"The circuit measures into {[register.name for register in circuit.cregs]}, but without a register "
        "named 'meas' SamplerQNN gives every sample the average over the batch. "
        "Use ClassicalRegister(n, 'meas') or measure_all()."
    )


def _measured(circuit: QuantumCircuit) -> list[int | None]:
    """The qubit last measured into each bit of the register that the network reads."""
    source = {i.clbits[0]: circuit.find_bit(i.qubits[0]).index for i in circuit.data if i.name == "measure"}
    return [source.get(bit) for bit in _register(circuit)]


@dataclass(frozen=True)
class _ClassOf:
    """A network's `interpret`, whose answer it uses as an index into its outputs."""

    interpret: Callable[[int], Any]
    shape: tuple[int, ...]

    def __call__(self, outcome: int) -> int:
        answer, shape = self.interpret(int(outcome)), self.shape
        if type(answer) is int and len(shape) == 1 and 0 <= answer < shape[0]:  # met once for each outcome
            return answer
        index = tuple(answer) if isinstance(answer, tuple | list | np.ndarray) else (answer,)
        fits = (isinstance(i, Integral) and -n <= int(i) < n for i, n in zip(index, shape, strict=True))
        if len(index) != len(shape) or not all(fits):
            wanted = f"an integer from 0 to {shape[0] - 1}" if len(shape) == 1 else f"an index into {shape}"
            raise ValueError(
                f"interpret({outcome}) gave {answer!r}, but the network has {math.prod(shape)} outputs, one "
                f"for each class. Return {wanted}."
            )
        return int(np.ravel_multi_index(index, shape, mode="wrap"))
