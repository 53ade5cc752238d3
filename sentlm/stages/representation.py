"""The base of every stage that reads an encoder."""

from sentlm.stages.embed import embed_run
from sentlm.stages.encoder_choice import EncoderChoice
from sentlm.sweep.stage import Stage

SUBJECT = ("encoder", "layer", "pooling")
"""The parameters that name a representation in a report."""
SUBJECT_IF_VARIED = ("normalize", "max_length", "dim", "standardize", "revision")
"""Those that join them where a sweep gives them several values."""


class Representation(EncoderChoice):
    """A stage with an `encoder`, a `layer` and a `pooling`. It can ask for stored vectors, or open the encoder."""

    def vectors(self, *, dataset: str | None = None, task: str | None = None) -> Stage:
        """The `embed` run of a dataset's or a probe task's sentences. Open its artifact with `Vectors`."""
        return embed_run(self._choice(), dataset, task)
