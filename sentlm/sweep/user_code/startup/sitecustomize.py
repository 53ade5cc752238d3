"""Python imports this as it starts, in every process of a run that has this folder on its PYTHONPATH."""

import os
import sys


def _start() -> None:
    import sentlm_frozen
    import sentlm_reads

    here = os.path.dirname(__file__)
    sentlm_frozen.install(here.rpartition("/sentlm/")[0], sentlm_reads.note_loaded)
    sentlm_frozen.serve_main_script()
    sentlm_reads.watch()
    sentlm_reads.note_interpreter()

    # The site may have a module of this name too, which this one hides.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    itself = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules["sitecustomize"] = itself


if __name__ == "sitecustomize":
    _start()
