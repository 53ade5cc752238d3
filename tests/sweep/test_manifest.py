"""Releases with different fields share a store."""

import json

import orjson

from sentlm.sweep.store.manifest import Manifest

SWEEP = {"experiments": {"e": {"stage": "tests.cells:echo", "grid": {"a": [1, 2]}}}}


def test_keys_of_a_later_release_are_passed_over(plan):
    written = orjson.dumps(plan(SWEEP).to_json())
    stored = json.loads(written)
    block = stored["blocks"][0]
    for part in (stored, block, block["axes"][0], block["resources"], stored["requirements"][0]):
        part["from_the_future"] = 1
    assert orjson.dumps(Manifest.from_json(stored).to_json()) == written
