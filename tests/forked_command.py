"""The `sentlm` command as a program of tests/fork_server.py."""

import importlib
import os
import pkgutil
import sys
import tempfile

import psutil

from sentlm.cli import main as cli
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.paths import Store
from sentlm.text.decoding import detect

_PACKAGES = ("sentlm.cli", "sentlm.api", "sentlm.cluster", "sentlm.sweep", "sentlm.prices", "sentlm.report")
_NEEDS_TORCH = "sentlm.api.predicting"


def warm_up():
    """Import all that works without torch, and do once what each command would otherwise do first."""
    for package in map(importlib.import_module, _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(_NEEDS_TORCH):
                importlib.import_module(module.name)
    assert "torch" not in sys.modules
    detect(b"text")
    with tempfile.TemporaryDirectory() as folder:
        Code().freeze(Store(folder))  # compiles what the workers import


def main():
    """Run the command on one core. So a sweep has one worker on any machine, unless the test asks for more."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {psutil.Process().cpu_num()})
    cli.main()
