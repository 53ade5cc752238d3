"""Releases with different fields share a store."""

import json
import subprocess
import sys
from dataclasses import replace

import orjson

from sentlm import Reporting
from sentlm.sweep.state.run_batches import BatchFolder, RunBatch
from sentlm.sweep.store import launches
from sentlm.sweep.store.manifest import Manifest
from sentlm.sweep.store.paths import Store

SWEEP = {"experiments": {"e": {"stage": "tests.cells:echo", "grid": {"a": [1, 2]}}}}
READ = """
from sentlm.sweep import batches, launches, store
found = store.Store("store")
print(len(launches.load(found, "sweep", 1).runs), len(batches.Folder(found, "sweep", 1).load().units))
"""


def test_the_first_release_reads_todays_manifest_and_batch(plan, project, released):
    store, manifest = Store(project.store), plan(SWEEP)
    block = replace(manifest.blocks[0], reporting=Reporting(metrics=("a",)))
    launches.save(store, replace(manifest, blocks=[block]))
    BatchFolder.create(store, "sweep", RunBatch(launch=1, resources=block.resources, units=[block.ids]))
    read = subprocess.run(
        [sys.executable, "-c", READ], cwd=project.folder, env={"PYTHONPATH": released}, capture_output=True, text=True
    )
    assert read.stdout == "2 1\n", read.stderr
    loaded = launches.load(store, "sweep", 1)
    assert (loaded.blocks[0].reporting, loaded.inputs) == (block.reporting, [])


def test_keys_of_a_later_release_are_passed_over(plan):
    written = orjson.dumps(plan(SWEEP).to_json())
    stored = json.loads(written)
    block = stored["blocks"][0]
    for part in (stored, block, block["axes"][0], block["resources"], stored["links"][0]):
        part["from_the_future"] = 1
    stored["inputs"].append({"identity": None, "later": {"novel": 1, "blocks": [{"novel": 2}]}})
    assert orjson.dumps(Manifest.from_json(stored).to_json()) == written
