"""Programs that know nothing of sentlm: a Hydra application, and scripts under torchrun and accelerate launch."""

import pytest

APPLICATION = """
import logging
import hydra

@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    score = sum(config.model.sizes) * config.optimizer.lr + config.model.bonus + (config.init is None)
    logging.getLogger(__name__).info("dev F1 = %s", score)

if __name__ == "__main__":
    main()
"""


def scores(project, metric):
    return sorted(result["metrics"][metric] for result in project.results("sweep"))


def assert_a_second_run_does_nothing(project):
    before = project.records()
    project.sentlm("run", "sweep")
    assert project.records() == before


def test_a_hydra_application(project):
    project.write("app.py", APPLICATION)
    project.write("conf/config.yaml", "defaults: [model: small, _self_]\noptimizer: {lr: 1}\ninit: warm")
    project.write("conf/model/small.yaml", "sizes: [1]\nbonus: 100")
    project.write("conf/model/large.yaml", "sizes: [1]\nbonus: 200")
    project.write(
        "sweep.yaml",
        r"""
        experiments:
          e:
            command: [python, app.py, "model={model}", "optimizer.lr={lr}", "model.sizes={sizes}", "init={init}"]
            metrics_pattern: {dev_f1: 'dev F1 = (\S+)'}
            grid: {model: [small, large]}
            params: {lr: 5e-1, sizes: [8, 2], init: null}
        """,
    )
    project.sentlm("run", "sweep", "--workers", 2)
    assert scores(project, "dev_f1") == [106, 206]
    assert list(project.folder.glob("outputs/*/*/app.log"))
    assert_a_second_run_does_nothing(project)
    project.write("conf/model/large.yaml", "sizes: [1]\nbonus: 3000")
    assert project.status("sweep")["stale"] == 1
    project.write("app.py", APPLICATION.replace('%s", score', '%s", 2 * score'))
    assert project.status("sweep")["stale"] == 2


DISTRIBUTED = """
import argparse, json, os
import torch
import torch.distributed as distributed

parser = argparse.ArgumentParser()
parser.add_argument("--size", type=int)
size = parser.parse_args().size
distributed.init_process_group("gloo")
total = torch.tensor(size * (1.0 + distributed.get_rank()))
distributed.all_reduce(total)
if distributed.get_rank() == 0:
    with open("results.json", "w") as stream:
        json.dump({"total": total.item(), "port": int(os.environ["MASTER_PORT"])}, stream)
distributed.destroy_process_group()
"""
LAUNCHERS = {
    "torchrun": ["torch.distributed.run", "--nproc-per-node", "{processes}", "--master-port", "{port}"],
    "accelerate": [
        *["accelerate.commands.launch", "--multi_gpu", "--num_machines", "1", "--main_process_ip", "127.0.0.1"],
        *["--num_processes", "{processes}", "--main_process_port", "{port}"],
    ],
}
"""The modules behind the two commands, which are not on PATH unless the environment is activated."""


@pytest.mark.slow
@pytest.mark.parametrize(("launcher", "sizes"), [("torchrun", [1, 10]), ("accelerate", [1])])
def test_two_processes_under_a_launcher(project, launcher, sizes):
    project.write("train.py", DISTRIBUTED)
    experiment = {
        "command": ["python", "-m", *LAUNCHERS[launcher], "train.py"],
        "options": {"--size": "{size}"},
        "env": {"GLOO_SOCKET_IFNAME": "lo"},
        "metrics_file": "results.json",
        "grid": {"size": sizes},
        "resources": {"processes": 2},
    }
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    project.sentlm("run", "sweep", "--workers", 2)
    assert scores(project, "total") == [3 * size for size in sizes]
    assert 29500 not in scores(project, "port")
    assert_a_second_run_does_nothing(project)
    project.write("train.py", DISTRIBUTED.replace("1.0 +", "2.0 +"))
    assert project.status("sweep")["stale"] == len(sizes)
