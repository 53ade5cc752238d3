import sys

import pytest

from sentlm.api.planning import load_profile, make_plan
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store


@pytest.fixture
def plan(project, monkeypatch):
    """Plans a sweep, given as text or as a dict, in this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def planned(content, *overrides):
        path = project.write("sweep.yaml", content)
        return make_plan(sweep_file.load(str(path), overrides), Store(project.store), None, load_profile(None)).manifest

    return planned
