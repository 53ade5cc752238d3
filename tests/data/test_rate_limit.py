"""Every download from the hub waits out its rate limit, against a hub on loopback."""

import importlib.util
import io
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sentlm.data import hub
from sentlm.encoders.hub import download_code
from sentlm.errors import MissingInput
from tests.servers import DatasetHub, serving, use_as_hub
from tests.support import require


class Limited(DatasetHub):
    """It refuses listings until its client has waited for `server.closed_for` seconds."""

    def do_GET(self):
        self.path = self.path.replace("/api/models/", "/api/datasets/")
        if (
            not self.path.startswith("/api/")
            or "/tree/" in self.path
            or sum(self.server.waits) >= self.server.closed_for
        ):
            return super().do_GET()
        self.send_response(429)
        self.send_header(*self.server.header)
        self.send_header("Content-Length", "0")
        return self.end_headers()


@pytest.fixture
def server(tmp_path, monkeypatch):
    rows = io.BytesIO()
    pq.write_table(pa.table({"sentence1": ["a"], "sentence2": ["b"], "score": [1.0]}), rows)
    with serving(Limited) as running:
        running.repository, running.commit = "lab/pairs", "1" * 40
        running.files = {"test.parquet": rows.getvalue(), "code.py": b"pass"}
        running.header, running.closed_for, running.waits = ("RateLimit", '"api";r=0;t=200'), 200, []
        use_as_hub(running, monkeypatch, tmp_path / "cache")
        monkeypatch.setattr(hub, "time", SimpleNamespace(sleep=running.waits.append), raising=False)
        yield running


def corpus(server, folder):
    return hub.download_files("lab/pairs", "main", lambda names: names[:1])["files"] == ["test.parquet"]


def model(server, folder):
    return (download_code("lab/pairs", "main") / "code.py").is_file()


def dataset(server, folder):
    hub.save_splits("lab/pairs", None, server.commit, folder)
    return (folder / "test").is_dir()


def mteb_task(server, folder):
    require(importlib.util.find_spec("mteb"), "needs the mteb extra")
    from sentlm.probes.mteb import package, task_download

    source = package.open_task("STS12").metadata.dataset
    server.repository, server.commit = source["path"], source["revision"]
    task_download.fetch("STS12", folder)
    return (folder / "hub.json").is_file()


@pytest.mark.parametrize("download", [corpus, model, dataset, mteb_task])
def test_a_download_waits_for_as_long_as_the_hub_says(server, tmp_path, capsys, download):
    assert download(server, tmp_path / "saved")
    assert server.waits == [201]
    assert "waits 201 s. Log in with `hf auth login`" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("header", "waits"),
    [(("Retry-After", "9"), [10] * 3), (("Retry-After", "Friday"), [20] * 3), (("RateLimit", '"api";r=0;t=9000'), [])],
)
def test_a_limit_that_does_not_pass_is_given_up_with_the_remedy(server, tmp_path, header, waits):
    server.header = header
    with pytest.raises(MissingInput, match=r"limits the rate of calls\. Log in with `hf auth login`"):
        model(server, tmp_path)
    assert server.waits == waits
