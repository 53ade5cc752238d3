"""What a stage declares for the report travels in the manifest."""

import msgspec
import orjson

from sentlm.api.reporting import build_report, built_in_reporting, export
from sentlm.sweep.reporting import Reporting
from tests.report.planted import record

CELLS = """
    import sentlm

    class Fit(sentlm.Stage):
        model: int
        task: str
        reporting = sentlm.Reporting(
            metrics=("test_other", "f1", "guess"),
            headline=("f1",),
            baselines={"guess": "Chance"},
            suites=(sentlm.Suite(name="mine", title="All", groups={"Short": ["a", "b"], "Long": ["c"]}),),
            caveats=(sentlm.Caveat(detail="cut", says="Some texts were cut."),),
            text_details=("quotes",),
        )

        def run(self, context):
            context.details.update(cut=self.task == "c", quotes="a licensed sentence")
            return {"test_other": 0, "f1": self.model + {"a": 10, "b": 20, "c": 60}[self.task], "guess": 5}
"""


def test_a_users_stage_declares_its_headline_groups_and_caveats(project):
    project.write("cells.py", CELLS)
    project.write("s.yaml", "experiments: {fit: {stage: 'cells:Fit', grid: {model: [1, 2], task: [a, b, c]}}}")
    project.sentlm("run", "s.yaml", "--workers", 1)
    archive = export("s", project.store, project.folder / "s.zip", None, False).path
    report = build_report(str(archive), None, None, False)
    assert [record(report, "fit_mine", model="1", group=name)["mean"] for name in ("Short", "All")] == [16, 31]
    assert {"Some texts were cut.", "Chance: a 5.00, b 5.00, c 5.00."} <= set(report.tables["fit"].notes)
    assert not any("licensed" in str(report.source.read(run_id)) for run_id in report.source.summaries)


def test_each_declaration_survives_json_with_keys_of_a_later_release():
    for declared in built_in_reporting().values():
        assert msgspec.convert(orjson.loads(orjson.dumps(declared)) | {"later": 1}, Reporting) == declared
        assert declared.metrics and set(declared.headline) <= set(declared.metrics)
