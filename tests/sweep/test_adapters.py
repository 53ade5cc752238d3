"""Functions and classes behind one adapter: what they may declare, and what their workers load."""

import pytest

from sentlm.errors import InputError

DECLARING = """
import sentlm
from sentlm import Caveat, Reporting, Suite

def fit(): ...
fit.reporting = {reporting}

class Fit(sentlm.Stage):
    reporting = {reporting}

class NeedsFit(sentlm.Stage):
    def needs(self, catalogue):
        return dict(fit=Fit())
"""


@pytest.mark.parametrize("stage", ["fit", "Fit", "NeedsFit"])
@pytest.mark.parametrize(
    ("reporting", "said"),
    [
        ("Reporting(headline='f1')", r"`headline` takes a tuple. Write headline=\('f1',\)"),
        ("Reporting(caveats=Caveat(says='Cut.', detail='cut'))", r"Write caveats=\(Caveat\(...\),\)"),
        ("Reporting(metrics={'f1'})", "`metrics` has a wrong value"),
        ("Reporting(correlated_as='cause')", "`correlated_as` has a wrong value .*'cause'"),
        ("Reporting(suites=(Suite(name='s', title='S', groups={'Short': 'tweets'}),))", "`suites` has a wrong value"),
        ("dict(headline=['f1'])", "is a dict. Make it a sentlm.Reporting"),
    ],
)
def test_a_reporting_that_a_manifest_could_not_hold_is_refused(plan, project, stage, reporting, said):
    project.write("declaring.py", DECLARING.format(reporting=reporting))
    with pytest.raises(InputError, match=rf"sweep\.yaml:\d+: experiments\.e.*[fF]it\.reporting.*{said}"):
        plan({"experiments": {"e": {"stage": f"declaring:{stage}"}}})


def test_a_list_serves_as_a_tuple_in_a_reporting(plan, project):
    project.write("declaring.py", DECLARING.format(reporting="Reporting(headline=['f1'])"))
    assert list(plan({"experiments": {"e": {"stage": "declaring:fit"}}}).blocks[0].reporting.headline) == ["f1"]


@pytest.mark.parametrize("stage", ["fit", "Fit"])
def test_repeats_of_a_stage_that_takes_no_seed_are_refused(plan, project, stage):
    project.write("declaring.py", DECLARING.format(reporting="Reporting()"))
    with pytest.raises(InputError, match=r"e\.repeats: unknown parameter 'seed'.* remove `repeats`"):
        plan({"experiments": {"e": {"stage": f"declaring:{stage}", "repeats": 2}}})


def test_a_functions_worker_does_without_pydantic(project):
    project.write("light.py", "import sys\ndef work():\n    return {'loaded': 'pydantic' in sys.modules}")
    project.write("sweep.yaml", {"experiments": {"e": {"stage": "light:work"}}})
    project.sentlm("run", "sweep", "--workers", 1)
    assert [record["metrics"] for record in project.records().values()] == [{"loaded": False}]
