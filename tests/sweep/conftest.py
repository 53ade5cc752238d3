import pytest

from sentlm.api.planning import load_profile, make_plan
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store


@pytest.fixture
def plan(project):
    """Plans a sweep, given as text or as a dict, in this process."""

    def planned(content, *overrides):
        path = project.write("sweep.yaml", content)
        return make_plan(sweep_file.load(str(path), overrides), Store(project.store), None, load_profile(None)).manifest

    return planned
