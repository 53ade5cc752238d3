"""The cost of seven representations on an MTEB task, against one.

Method: the `mteb` stage runs in this process, on one thread, from the files to the scores, with all-MiniLM-L6-v2
already loaded. The figure is the ratio of CPU times. That model is seven times cheaper than bert-base, so the package's
scoring, which is done for each representation, weighs more here than in the paper's study. The data is in SENTLM_DATA:
STSBenchmark's test split, and SciFact cut to 30 queries and 200 documents.
"""

import json
import os
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.measure import report
from sentlm.probes.mteb import local_files
from sentlm.stages.mteb import Mteb
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.stage import Context
from sentlm.sweep.store.paths import Store

SEVEN = [(layer, pooling) for layer in ("last", "first") for pooling in ("mean", "max", "cls_before_pooler")]
SEVEN.append(("last", "last_token"))


def seconds(catalogue, task, path, views):
    runs = []
    for layer, pooling in views:
        stage = Mteb(encoder="minilm", task=task, path=path, layer=layer, pooling=pooling)
        needs = stage.needs(catalogue)
        for need in needs.values():
            if need.missing:
                raise SystemExit(need.missing)
        folder, inputs = catalogue.base / os.urandom(8).hex(), {key: need.location for key, need in needs.items()}
        runs.append((stage, Context(id=folder.name, artifact=folder / "artifact", checkpoints=folder, inputs=inputs)))
    start = time.process_time()
    Mteb.run_together(runs)
    return time.process_time() - start


def cut_scifact(data, folder, queries, documents):
    """The first queries, with their relevant documents and then as many others as there is room for."""
    whole = local_files.read("Retrieval", local_files.locate("SciFact", "Retrieval", data / "mteb/scifact"))
    asked = whole["queries"][:queries]
    pairs = [(query["id"], document) for query in asked for document in whole["relevant_docs"][query["id"]]]
    relevant = {document for _, document in pairs}
    corpus = sorted(whole["corpus"], key=lambda document: document["id"] not in relevant)[:documents]
    judgements = [{"query-id": query, "corpus-id": document, "score": 1} for query, document in pairs]
    (folder / "qrels").mkdir(parents=True)
    for name, rows in {"corpus": corpus, "queries": asked, "qrels/test": judgements}.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder)


def main(folder):
    torch.set_num_threads(1)
    data = Path(os.environ.get("SENTLM_DATA", folder)).absolute()
    catalogue = Catalogue(store=Store(folder), base=folder, data=data, download=True)
    seconds(catalogue, "SciFact", cut_scifact(data, folder / "warm-up", 2, 4), SEVEN[:1])
    for task, path in {"STSBenchmark": None, "SciFact": cut_scifact(data, folder / "cut", 30, 200)}.items():
        one, seven = (seconds(catalogue, task, path, views) for views in (SEVEN[:1], SEVEN))
        report(f"mteb: seven representations against one, {task}", seven / one, "times the cost", "<= 1.3")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
