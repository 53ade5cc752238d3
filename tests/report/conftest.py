import shutil

import pytest

from tests.report import planted
from tests.report.browser import Browser
from tests.support import require


@pytest.fixture(scope="session")
def paper_store(tmp_path_factory):
    """All of the paper's entries, with 6 settings and 2 seeds. Tests must not change it."""
    manifest = planted.manifest_of("paper", planted.SMALL_PAPER)
    return planted.plant(tmp_path_factory.mktemp("paper"), manifest, planted.paper)


@pytest.fixture(scope="session")
def paper(paper_store):
    return planted.report_of(paper_store, "paper")


@pytest.fixture
def study(project):
    return planted.Study(project)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require(shutil.which("chromium"), "needs chromium")
    started = Browser(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()
