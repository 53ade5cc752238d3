"""What sentlm needs of Accelerate that has no public name."""

import functools

import accelerate.state
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import check_cuda_p2p_ib_support


def forget_settings() -> None:
    """Reset Accelerate, which keeps its first settings for the life of the process. A worker does many runs."""
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


@functools.cache
def gpus_can_talk_directly() -> bool:
    """Whether GPUs can copy between each other, which RTX 40s under an old driver cannot.

    The answer is kept, because asking starts `nvidia-smi` and Accelerate would ask for every run.
    """
    answer = bool(check_cuda_p2p_ib_support())
    accelerate.state.check_cuda_p2p_ib_support = lambda: answer
    return answer
