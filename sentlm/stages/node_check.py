"""The run of `sentlm doctor --job`: the self-test, and whether a node sees what the sweep's runs will read."""

import importlib
import os
import socket
from collections.abc import Mapping
from typing import Any

from sentlm.stages.self_test import SelfTest
from sentlm.sweep import targets
from sentlm.sweep.stage import Context
from sentlm.utils.wording import counted, some


def _finding(subject: str, text: str, *, good: bool) -> dict[str, Any]:
    return {"subject": subject, "text": text, "good": good}


class NodeCheck(SelfTest):
    paths: list[str] = []
    """Data, models and folders that the login node has."""
    stage_targets: list[str] = []
    """The stages that will run with these resources, each as `module:name`."""

    def run(self, context: Context) -> Mapping[str, Any]:
        host = socket.gethostname()
        findings = [_finding("store", f"{host} reads and writes it", good=True)]  # or this would not be read
        findings += [self._files(host), self._imports(host)]
        metrics = super().run(context)
        context.details["findings"] = findings + context.details["findings"]
        return metrics

    def _files(self, host: str) -> dict[str, Any]:
        unseen = [path for path in self.paths if not os.access(path, os.R_OK)]
        if not unseen:
            return _finding("data and models", f"{host} reads the {counted(len(self.paths), 'path')} tried", good=True)
        remedy = (
            "Move them to a disk that the nodes share (--data for datasets, HF_HOME for models), "
            "or bind their folders in the profile's `run_inside`."
        )
        return _finding("data and models", f"{host} cannot read {some(unseen)}. {remedy}", good=False)

    def _imports(self, host: str) -> dict[str, Any]:
        for target in self.stage_targets:
            try:
                for module in getattr(targets.load(target), "preload", ()):
                    importlib.import_module(module)
            except Exception as error:
                remedy = "Install what it needs where the nodes see it, or load it in the profile's `setup`."
                return _finding(
                    "code", f"on {host}, {target} raises {type(error).__name__}: {error}. {remedy}", good=False
                )
        return _finding("code", f"{host} imports the {counted(len(self.stage_targets), 'stage')}", good=True)
