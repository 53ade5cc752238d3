"""What sentlm needs of Accelerate that has no public name."""

from accelerate.state import AcceleratorState, GradientState


def forget_settings() -> None:
    """Accelerate keeps its first settings for the life of the process, and a worker does many runs."""
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
