"""What a plan says of inputs that are not here, and which of them a launch downloads."""

import pytest

from tests.servers import Quiet, serving
from tests.sweep.edits import sweep_of

STAGE = """
    from sentlm import Input, Stage

    class Reads(Stage):
        file: str = "data.txt"
        x: int = 0
        {more}

        def needs(self, catalogue):
            path = catalogue.base / self.file
            absent = Input("?", missing="no data. Get it.")
            return {{"data": Input(catalogue.digest(path)) if path.exists() else absent}}

        def run(self, context):
            return {{"test_f1": 1}}
"""
LATER = """verbose: bool = False; keep: bool = False; width: int = 4
        outside_id = frozenset({"file", "verbose"})
        same_result = {"keep": False}; added = {"width": 4, "keep": False}"""


def why_new(project, *overrides):
    said = project.sentlm("plan", "s.yaml", *(f"experiments.e.params.{one}" for one in overrides)).stdout
    return [line.strip() for line in said.splitlines() if ", since " in line]


def test_a_parameter_that_is_no_part_of_the_id_is_never_why_a_run_is_new(project):
    project.write("mine.py", STAGE.format(more='outside_id = frozenset({"file"})'))
    project.write("s.yaml", {"experiments": {"e": {"stage": "mine:Reads", "params": {"x": 1}}}})
    project.write("data.txt", "1")
    project.sentlm("run", "s.yaml")
    project.write("mine.py", STAGE.format(more=LATER))
    project.write("data.txt", "2")
    assert why_new(project, "keep=true") == ["e: 1 run, since its input data has changed."]
    assert why_new(project, "width=8") == ["e: 1 run, since width was 4 and is 8."]
    project.sentlm("run", "s.yaml")
    project.write("data.txt", "3")
    assert why_new(project, "verbose=true") == ["e: 1 run, since its input data has changed."]
    assert why_new(project, "file=s.yaml") == ["e: 1 run, since file was data.txt and is s.yaml."]
    (project.folder / "data.txt").unlink()
    assert why_new(project) == [
        "e: 1 run, since data or a model is missing here, and no stored result can be looked up without it."
    ]


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Serves a small dataset under any name, and lists the paths that were asked for."""
    rows = "".join(f"Sentence {index} is here.,{'ab'[index % 2]}\n" for index in range(40))

    class Handler(Quiet):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"text,label\n{rows}".encode())

    monkeypatch.delenv("SENTLM_OFFLINE")
    with serving(Handler) as server:
        server.asked = []
        yield server


def test_only_downloads_nothing_for_the_skipped_experiments(project, host, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("t.sh", "echo '{\"test_f1\": 1}' > $1")
    command = ["sh", "t.sh", "{metrics}", "{dataset.train}"]
    names = ("shared", "earlier", "unused")
    datasets = {name: {"task": "classification", "url": f"{host.url}/{name}.csv"} for name in names}
    experiments = {
        "skipped": {"command": [*command, "skipped"], "grid": {"dataset": ["shared", "unused"]}},
        "first": {"command": [*command, "first"], "params": {"dataset": "earlier"}},
        "wanted": {"command": command, "needs": ["first"], "params": {"dataset": "shared"}},
    }
    project.write("s.yaml", {"datasets": datasets, "experiments": experiments})
    status = sweep_of(project).run(only="wanted", workers=1)
    assert sorted(host.asked) == ["/earlier.csv", "/shared.csv"]
    assert (status.done, status.skipped, status.blocked) == (2, 2, 0)
    assert sweep_of(project).plan(only="wanted").missing == []
    assert len(sweep_of(project).plan().missing) == 1
