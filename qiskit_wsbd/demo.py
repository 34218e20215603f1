"""Train a stock VQC on handwritten digits: `python -m qiskit_wsbd.demo`.

The images are scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak.
"""

from __future__ import annotations

import time
from typing import cast

import numpy as np
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.primitives import QMLSampler
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from .adapters.acceleration import accelerate
from .optimizers.wsbd import WSBD
from .training.result import Result

DIGITS = (3, 6)
QUBITS = 4
SHOTS = 1024


def main(seed: int = 0) -> None:
    """Fit the model, and print its held-out accuracy, its cost and the time it took."""
    rng = np.random.default_rng(seed)
    images, labels = load_digits(return_X_y=True)
    chosen = np.isin(labels, DIGITS)
    train, test, train_labels, test_labels = train_test_split(
        images[chosen], labels[chosen], test_size=0.3, stratify=labels[chosen], random_state=seed
    )
    # The feature map doubles each feature, so these span half a turn.
    to_angles = make_pipeline(PCA(QUBITS, svd_solver="full"), MinMaxScaler((0, np.pi / 2))).fit(train)

    ansatz = real_amplitudes(QUBITS, reps=3)
    vqc = VQC(
        feature_map=z_feature_map(QUBITS, reps=1),
        ansatz=ansatz,
        sampler=QMLSampler(shots=SHOTS, seed=rng),
        initial_point=rng.random(ansatz.num_parameters),
        optimizer=WSBD(seed=seed),
    )
    accelerate(vqc)  # WSBD simulates the fit, and this the predictions
    print(
        f"Training a VQC of {QUBITS} qubits and {ansatz.num_parameters} parameters on {len(train)} images of "
        f"the digits {DIGITS[0]} and {DIGITS[1]}, with simulated shot noise.",
        flush=True,
    )
    started = time.perf_counter()
    vqc.fit(to_angles.transform(train), train_labels)
    seconds = time.perf_counter() - started

    accuracy = vqc.score(to_angles.transform(test), test_labels)
    result = cast(Result, vqc.fit_result)
    print(f"Accuracy: {accuracy:.1%} on {len(test)} held-out images")
    print(f"Cost:     {result.cost} (modelled)")
    print(f"Time:     {seconds:.1f} s for {result.nit} steps")


if __name__ == "__main__":
    main()
