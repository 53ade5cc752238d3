"""The memory and CPU time of `sentlm fetch` and of scoring, on a reranking task of MindSmallReranking's shape.

Method: a made-up task with that one's counts (2.4 million queries in 73,000 impressions, 37,162 distinct query texts,
5,277 documents, and 97 million candidates, each with a judgement) is served from loopback, as Parquet in the hub's
layout. `sentlm fetch` copies it, and `sentlm run` scores the embedding layer of a random BERT of width 768 on the CPU.
Memory is the peak resident size of the largest process, mapped files included. It needs 10 GB of disk. An argument
gives a share of the impressions, such as 0.1.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

import pyarrow.parquet as pq

from benchmarks.measure import folder, report, timed
from tests.encoders.helpers import make_sentences
from tests.probes import reranking_task
from tests.servers import DatasetHub, serving
from tests.tiny import tiny_bert

TASK, REPOSITORY = "MindSmallReranking", "mteb/MindSmallReranking"
IMPRESSIONS = 73_152
SHAPE = {"documents": 5277, "query_texts": 37_162, "subqueries": 32.3, "candidates": 41.1}


def prepare(share, model):
    """Save the model, and give the task's commit and its files."""
    import mteb

    tiny_bert(model, layers=1, width=768)
    parts = reranking_task.impressions(round(share * IMPRESSIONS), **SHAPE)
    corpus = reranking_task.corpus(make_sentences(SHAPE["documents"], longest=26))
    files = reranking_task.repository(chain([{"corpus": corpus}], parts))
    return mteb.get_task(TASK).metadata.dataset["revision"], files


def main(share):
    with folder() as here, serving(DatasetHub) as hub:
        # In another process, since a child's peak of memory starts at its parent's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            hub.commit, hub.files = pool.submit(prepare, share, here.path / "bert").result()
        hub.repository = REPOSITORY
        experiment = {"stage": "mteb", "params": {"encoder": "random", "layer": 0, "task": TASK}}
        here.write("sweep.yaml", {"encoders": {"random": {"model": "bert"}}, "experiments": {"e": experiment}})
        environment = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(here.path / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "SENTLM_DATA": str(here.path / "data"),
            "SENTLM_OFFLINE": "",
            "no_proxy": "127.0.0.1",
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
        }
        costs = {
            name: timed(
                [sys.executable, "-m", "sentlm", verb, "sweep.yaml", "--store", here.store], here.path, env=environment
            )
            for name, verb in {"fetch": "fetch", "scoring": "run"}.items()
        }
        (record,) = here.records()
        costs["scoring"].megabytes = max(costs["scoring"].megabytes, record["peak_memory_mb"])
        costs["scoring"].cpu = max(costs["scoring"].cpu, record["cpu_seconds"])
        stored = pq.read_metadata(here.path / "data/mteb" / TASK / "by-query-1.parquet")
    candidates = sum(stored.row_group(group).column(1).num_values for group in range(stored.num_row_groups))
    size = f"{stored.num_rows:,} queries and {candidates:,} candidates"
    for name, cost in costs.items():
        report(f"{name} of {size}: peak memory", cost.megabytes * 2**20 / 1e9, "GB", "< 2")
        report(f"{name} of {size}: CPU time", cost.cpu, "s")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1.0)
