"""A new kind of exhibit needs only its function, its section of the report file and its row of `KINDS`."""

import pytest

from sentlm.errors import InputError
from sentlm.report import report_file
from sentlm.report.analysis.queries import Query
from sentlm.report.exhibits.context import Exhibit
from sentlm.report.exhibits.tables import Column
from sentlm.report.render import formats, tabular


class Leaders(Query):
    top: int


class WithLeaders(report_file.ReportFile):
    leaders: dict[str, Leaders] = {}


def leaders(specs, context):
    def exhibit(name, spec):
        best = sorted(context.scores.points(spec), key=lambda point: -point.value)[: spec.top]
        columns = [
            Column("model", lambda point: point.axes["model"], numeric=False),
            Column("score", lambda point: point.value, ".1f"),
        ]
        return Exhibit(context.tables.build(name, "The leaders", best, columns))

    return context.make_all("leaders", specs, exhibit).values()


@pytest.fixture
def study(study, monkeypatch):
    monkeypatch.setattr(report_file, "ReportFile", WithLeaders)
    monkeypatch.setitem(report_file.KINDS, "leaders", leaders)
    return study.plant(
        lambda _, model, **fixed: {"metrics": {"test": len(model)}}, fit={"grid": {"model": ["a", "b_b", "cc"]}}
    )


def test_a_new_exhibit_is_asked_for_in_a_report_file_and_drawn_in_every_format(study):
    table = study.report("leaders: {best: {from: fit, metric: test, top: 2}}").tables["best"]
    assert formats.as_csv(table.records).split() == ["model,score", "b_b,3", "cc,2"]
    assert r"b\_b & 3.0" in tabular.as_latex(table)


def test_its_keys_are_checked_at_their_line(study):
    with pytest.raises(InputError, match=r":3.*top"):
        study.report("leaders:\n  best:\n    top: many\n    from: fit")
