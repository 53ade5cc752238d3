"""The benchmark's grid in Hydra. With PLAN_ONLY set it composes and starts nothing."""

import os
from dataclasses import dataclass
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher


@dataclass
class Cell:
    encoder: int = 0
    layer: int = 0
    lr: float = 0.0
    seed: int = 0


ConfigStore.instance().store(name="cell", node=Cell)


@hydra.main(version_base=None, config_name="cell")
def work(config):
    Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir, "result.json").write_text("{}")


def plan_only():
    """Hydra has no dry run. Its sweeper composes every cell before it launches one, so the launch is left out."""
    launcher = next(each for each in Plugins.instance().discover(Launcher) if each.__name__ == "BasicLauncher")
    launcher.launch = lambda self, cells, initial_job_idx: [JobReturn(status=JobStatus.COMPLETED) for _ in cells]


if __name__ == "__main__":
    if os.environ.get("PLAN_ONLY"):
        plan_only()
    work()
