"""A full GPU is recognised in each of the forms that torch gives it, so that the run is tried again with less."""

import pytest

from sentlm.sweep.worker import failures

ASSERTION = (
    'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "/pytorch/c10/cuda/{}.cpp":1154, please report a bug to PyTorch.'
)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (ASSERTION.format("CUDACachingAllocator"), "cuda_memory"),
        ("CUDA driver error: out of memory", "cuda_memory"),
        (ASSERTION.format("driver_api"), "exception"),
    ],
)
def test_a_full_mig_slice_is_a_lack_of_gpu_memory(message, cause):
    with pytest.raises(RuntimeError) as raised:
        raise RuntimeError(message)
    assert failures.from_exception(raised.value, has_gpu=True)["cause"] == cause
