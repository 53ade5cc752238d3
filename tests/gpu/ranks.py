"""Run by two processes at once: the self-test, as a worker's ranks run it."""

import json
import os
import sys
from pathlib import Path

from sentlm.runtime import Execution
from sentlm.stages.self_test import SelfTest
from tests.support import catalogue_with, run_stage

folder, gpus = Path(sys.argv[1]), int(sys.argv[2])
execution = Execution(gpus=gpus, processes=2, strategy=sys.argv[3])
stage = SelfTest(model_layers=1, model_width=16)
run = run_stage(stage, catalogue_with(folder), execution=execution, checkpoints=folder / "checkpoints")
(folder / f"{os.environ['RANK']}.json").write_text(json.dumps(run.details["findings"]))
