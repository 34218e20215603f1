"""Put a stock network's `forward` and `backward` on the built-in simulator, with the same results."""

from __future__ import annotations

from typing import TypeVar

Network = TypeVar("Network")


def accelerate(x: Network) -> Network:
    """Run the `forward` and `backward` of a network on the built-in simulator.

    All that calls them gains: `predict`, `predict_proba`, `score`, callbacks, hand-written costs,
    `TorchConnector` and any optimizer. Results are those of the network's primitive, with the same
    distribution of noise. A saved or copied network stays accelerated.

    Args:
        x: An `EstimatorQNN`, a `SamplerQNN`, or a classifier, regressor or `TorchConnector` that holds one.

    Returns:
        `x` itself, changed in place.

    Raises:
        TypeError: If `x` holds no such network, or the network computes its outputs its own way.
        ValueError: If its primitive is neither one of Qiskit's reference primitives nor from
            `qiskit_wsbd.primitives`. Assigning any other later is refused too.

    Example:
        >>> vqc = accelerate(VQC(feature_map=feature_map, ansatz=ansatz, optimizer=WSBD()))
        >>> vqc.fit(X, y).score(X_test, y_test)
    """
    from .accelerated import convert  # Qiskit's networks import `sparse`, and with it Numba

    convert(getattr(x, "neural_network", x), accelerate)
    return x
