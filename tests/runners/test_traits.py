import pytest
from qiskit_ibm_runtime import Estimator, Sampler

from qiskit_wsbd.runners.traits import is_device, is_sampler


@pytest.mark.parametrize("kind", [Estimator, Sampler])
def test_a_class_in_place_of_an_instance_reaches_the_clear_refusal(kind):
    assert not is_device(kind)
    with pytest.raises(TypeError, match="Pass an instance"):
        is_sampler(kind)
