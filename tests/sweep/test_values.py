"""Values as people type them, in sweeps, overrides, profiles and report files, and how settings are chosen."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.api.planning import as_launched, load_profile, make_plan
from sentlm.cluster.profile import resources_for
from sentlm.errors import InputError
from sentlm.report import report_file
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store

STAGES = """
from typing import Literal
import sentlm

def untyped(v): ...
def text(v: str): ...
def texts(v: list[str] | None): ...
def choice(v: Literal["da", "no"]): ...
def like_its_default(v="en"): ...
def switch(v: bool): ...
def number(v: int): ...
def either(v: str | bool): ...

class Both(sentlm.Stage):
    v: str
    cased: bool = True

class Lossy(sentlm.Stage):
    select = {"metric": "dev_loss"}
    v: int

class Brier(sentlm.Stage):
    select = {"metric": "dev_score", "mode": "min"}
    v: int

class Oracle(sentlm.Stage):
    select = {"metric": "test_f1"}
    v: int
"""


@pytest.fixture
def read(plan, project):
    """What a stage is given for one typed value."""
    project.write("typed.py", STAGES)

    def value(stage, typed, *overrides):
        text = f"vars: {{x: no}}\nexperiments:\n  e:\n    stage: typed:{stage}\n    grid:\n      v:\n      - {typed}\n"
        return plan(text, *overrides).blocks[0].params_of(0)["v"]

    return value


@pytest.mark.parametrize(
    ("stage", "typed", "meant"),
    [
        *(("number", typed, meant) for typed, meant in {"010": 10, "008": 8, "-050": -50, "10_000": 10_000}.items()),
        *(("untyped", typed, typed) for typed in ("1:4", "1:30.5", "2_4_8", "3_1", "0.1_2", "1_0e3", "2026-01-02")),
        *(("untyped", typed, meant) for typed, meant in {"0x10": 16, "3e-5": 3e-5, "1_000.5": 1000.5}.items()),
        *(("untyped", typed, meant) for typed, meant in {"0.000_01": 1e-5, ".5": 0.5, "false": False, "0": 0}.items()),
        *(("text", typed, typed) for typed in ("no", "OFF", "Yes", "010", "08123")),
        ("untyped", "'no'", "no"),
        ("untyped", "x_${vars.x}", "x_no"),
        ("text", "${vars.x}", "no"),
        ("switch", "${vars.x}", False),
        ("texts", "[da, no]", ["da", "no"]),
        ("choice", "no", "no"),
        ("like_its_default", "no", "no"),
        ("switch", "off", False),
        ("switch", "yes", True),
        ("Both", "no", "no"),
    ],
)
def test_a_value_is_what_its_place_wants(read, caplog, stage, typed, meant):
    assert repr(read(stage, typed)) == repr(meant)
    assert not caplog.text


@pytest.mark.parametrize(
    ("stage", "typed", "remedy"),
    [
        ("untyped", "no", "'no' in quotes for the text, or false"),
        ("untyped", "On", "'On' in quotes for the text, or true"),
        ("untyped", "010", "'010' in quotes for the text, or 10"),
        ("untyped", "{a: [off]}", "'off' in quotes for the text, or false"),
        ("untyped", "${vars.x}", "'no' in quotes for the text, or false"),
        ("either", "no", "'no' in quotes for the text, or false"),
    ],
)
def test_where_either_reading_fits_the_value_is_refused(read, stage, typed, remedy):
    with pytest.raises(InputError, match=rf"sweep.yaml:6: experiments.e.grid.v: .*{remedy}"):
        read(stage, typed)


def test_a_misspelt_parameter_is_named_before_its_value_is_read(read):
    with pytest.raises(InputError, match="Did you mean 'cased'"):
        read("Both", "a", "experiments.e.params.casde=no")


def test_a_word_that_fits_neither_way_is_shown_as_typed(read):
    with pytest.raises(InputError, match="got 'no'"):
        read("number", "no")


@given(st.integers(0, 10**12), st.integers(1, 16))
def test_padding_and_grouping_keep_a_number(read, number, width):
    assert read("number", f"{number:0{width}d}") == read("number", f"{number:_}") == number


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("[batch #2]", "batch #2"), ("[#2]", "#2"), ("['a #b']", "a #b"), ("[no]", "no"), ("[1:4]", "1:4")],
)
def test_an_override_has_no_comments(read, typed, meant):
    assert read("text", "a", f"experiments.e.grid.v={typed}") == meant


def test_exclude_params_and_resume_read_as_the_axis_does(read, plan, project):
    text = "experiments:\n  e:\n    stage: typed:Both\n    params: {cased: no}\n    grid: {v: [no, on, 'off']}\n"
    manifest = plan(text + "    exclude: [{v: on}]", "experiments.e.params.cased=off")
    cells = [manifest.blocks[0].params_of(cell) for cell in range(2)]
    assert cells == [{"v": "no", "cased": False}, {"v": "off", "cased": False}]
    store = Store(project.store)
    launches.save(store, manifest)
    again = make_plan(as_launched(launches.load(store, "sweep", 1)), store, None, load_profile(None))
    assert again.manifest.blocks[0].ids == manifest.blocks[0].ids


def test_a_dataset_entry_reads_text_and_switches(plan, project):
    project.write("no/train.txt", "".join(f"One {n}.\nTwo {n}.\n\n" for n in range(30)))
    text = "datasets:\n  d: {task: ordering, path: %s, resplit: %s}\nexperiments:\n  e: {stage: embed, params: {%s}}"
    typed, clean = (plan(text % (*each, "encoder: bert, dataset: d")) for each in (("no", "on"), ("'no'", "true")))
    assert typed.inputs == clean.inputs and any(each.missing is None for each in typed.inputs)


@pytest.mark.parametrize(
    ("line", "key", "meant"),
    [
        ("time_minutes: 4:00:00", "time_minutes", 240),
        ("time_minutes: 2-00:30:01", "time_minutes", 2911),
        ("max_time_minutes: 1-12", "max_time_minutes", 2160),
        ("time_minutes: 090", "time_minutes", 90),
        ("account: 0123", "account", "0123"),
        ("qos: no", "qos", "no"),
        ("activation_checkpointing: yes", "activation_checkpointing", True),
    ],
)
def test_a_profile(project, caplog, line, key, meant):
    resources = resources_for(load_profile(str(project.write("profile.yaml", line))), "decoder", True, {})
    assert getattr(resources, key) == meant and not caplog.text


def test_a_time_in_two_parts_is_refused(project):
    with pytest.raises(InputError, match=r"profile.yaml:1.*Write 1:30:00 or 90 for hours"):
        load_profile(str(project.write("profile.yaml", "time_minutes: 1:30")))


def test_a_report_file(project):
    assert report_file.load(project.write("report.yaml", "title: no")).data == {"title": "no"}
    with pytest.raises(InputError, match=r"report.yaml:1: tables.t.where.language: .* in quotes"):
        report_file.load(project.write("report.yaml", "tables: {t: {from: e, where: {language: no}}}"))


@pytest.fixture
def select(plan, project):
    """The metric and the mode by which a tuned experiment chooses."""
    project.write("typed.py", STAGES)

    def planned(stage="number", **given):
        experiment = {"stage": f"typed:{stage}", "tune": {"v": [1, 2]}, "select": given or None}
        return plan({"experiments": {"e": experiment}}).blocks[0].select

    return planned


LOSSES = "eval_loss dev.loss val_error perplexity val_logloss valloss dev_mape val_bpb brier_score val_fpr_at_95_recall"
UNCLEAR = "dev val_ece_f1 dev_f1_std accuracy_drop one_minus_f1 davies_bouldin_score dev_score_gap dev_f1.seconds"
SCORES = "dev_accuracy valacc dev.f1 eval_macro_f1 valF1Macro dev_score val/ndcg@10 dev_rougeL dev.ner.recall_at_5"


@pytest.mark.parametrize("metric", [*LOSSES.split(), *UNCLEAR.split()])
def test_the_mode_is_required_unless_the_name_means_a_score(select, metric):
    with pytest.raises(InputError, match=r"e.select: .* `mode: min`"):
        select(metric=metric)
    for mode in ("min", "max"):
        assert select(metric=metric, mode=mode) == {"metric": metric, "mode": mode}


@pytest.mark.parametrize("metric", SCORES.split())
def test_a_score_is_maximised(select, metric):
    assert select(metric=metric) == {"metric": metric, "mode": "max"}


def test_the_mode_that_a_stage_declares_holds_for_that_metric(select):
    assert select("Brier", metric="dev_score")["mode"] == "min"
    assert select("Brier", metric="dev_f1")["mode"] == "max"


def test_a_stages_own_select_needs_a_mode_for_a_loss(read):
    with pytest.raises(InputError, match=r"Lossy.select"):
        read("Lossy", "1")


@pytest.mark.parametrize("metric", ["test_f1", "test.f1", "testacc", "testf1", "predict_f1", "f1/Test", "testset_f1"])
def test_choosing_on_a_test_metric_is_refused_unless_it_is_meant(select, caplog, metric):
    with pytest.raises(InputError, match=r"e.select: .* a test metric.*`on_test: true`"):
        select(metric=metric, mode="max")
    assert select(metric=metric, on_test=True) == {"metric": metric, "mode": "max"}
    assert not caplog.text


def test_a_stage_cannot_choose_on_a_test_metric_for_the_sweep(select):
    with pytest.raises(InputError, match="a test metric"):
        select("Oracle")


def test_on_test_is_refused_for_a_validation_metric(select):
    with pytest.raises(InputError, match="would change nothing"):
        select(metric="dev_f1", on_test=True)


def test_a_metric_that_a_built_in_stage_never_gives_is_refused(plan):
    experiment = {"stage": "sentence_model", "params": {"encoder": "bert", "dataset": "nips"}}
    with pytest.raises(InputError, match="Did you mean 'dev_accuracy'"):
        plan({"experiments": {"e": experiment | {"select": {"metric": "val_accuracy"}}}})
