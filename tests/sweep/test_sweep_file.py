"""What a sweep file may say, and what a user is told when it is wrong."""

import pytest

from sentlm.errors import InputError
from sentlm.sweep.plan import sweep_file

HEAD = "experiments:\n  e:\n    stage: tests.cells:plain\n"
MODEL = "experiments:\n  e:\n    stage: sentence_model\n    params: {dataset: csabstruct}\n"


def cells(manifest, block=0):
    return [manifest.blocks[block].varied(cell) for cell in range(len(manifest.blocks[block].ids))]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEAD + "    gird: {i: [1]}", ["sweep.yaml:4", "experiments.e.gird", "Did you mean 'grid'"]),
        ("experimnts: {}", ["sweep.yaml:1", "Did you mean 'experiments'"]),
        ("experiments:\n  e: {stage: sentence_modle}", ["sweep.yaml:2", "e.stage", "Did you mean 'sentence_model'"]),
        ("experiments:\n  e: {stage: 'tests.cells:plian'}", ["Did you mean 'plain'"]),
        ("experiments:\n  e: {stage: 'no_such_module:f'}", ["unknown module 'no_such_module'"]),
        (MODEL + "    grid: {encoder: [brt]}", ["sweep.yaml:5", "grid.encoder", "Did you mean 'bert'"]),
        (MODEL + "    grid: {encoder: [bert], pooling: [maen]}", ["grid.pooling", "Did you mean 'mean'"]),
        (MODEL + "    grid: {encoder: [bert], epoch: [1]}", ["grid.epoch", "Did you mean 'epochs'"]),
        (MODEL + "    grid: {encoder: [bert], epochs: [ten]}", ["grid.epochs", "'ten'", "integer"]),
        (MODEL + "    grid: {encoder: [bert], epochs: [true]}", ["epochs"]),
        (HEAD + "    grid: {i: [1]}\n    repeats: four", ["sweep.yaml:5", "e.repeats", "'four'", "integer"]),
        (HEAD + "    grid: {i: [1]}\n    repeats: 0", ["e.repeats", "greater than or equal to 1"]),
        (HEAD + "    grid: {i: []}", ["sweep.yaml:4", "grid.i", "empty"]),
        (HEAD + "    grid: {i: 3}", ["grid.i", "Write [3]"]),
        (HEAD + "    grid: {j: [1]}", ["grid.j", "unknown parameter 'j'"]),
        (HEAD + "    grid: {seconds: [1]}", ["needs the parameter 'i'"]),
        (HEAD + "    grid:\n      i: [1]\n      i: [2]", ["sweep.yaml:6", "duplicate key 'i', also on line 5"]),
        (HEAD + "    grid: {i: [1]}\n    exclude: [{i: 2}]", ["sweep.yaml:5", "matches nothing"]),
        (HEAD + "    grid: {i: [1]}\n    exclude: [{ii: 1}]", ["Did you mean 'i'"]),
        (HEAD + "    grid: {i: [1]}\n    exclude: [{i: 1}]", ["leaves no run"]),
        (HEAD + "    grid: {zip: {i: [1, 2], seed: [3, 4]}}\n    exclude: [{i: 1, seed: 4}]", ["matches nothing"]),
        (HEAD + "    grid: {zip: {i: [1, 2], seed: [3]}}", ["i has 2, seed has 1"]),
        (HEAD + "    grid: {i: [1]}\n    tune: {i: [2]}", ["both `grid` and `tune`"]),
        (HEAD + "    grid: {i: [1]}\n    params: {i: 2}", ["both `grid` and `params`"]),
        (HEAD + "    grid: {i: [1], seed: [1]}\n    repeats: 2", ["`repeats` already sets `seed`"]),
        (HEAD + "    grid: {i: [1]}\n    select: {metric: x, mode: mx}", ["Did you mean 'max'"]),
        (HEAD + "    grid: {i: [1]}\n    protocol: winner", ["needs `tune` and `select`"]),
        (HEAD + "    grid: {i: [1]}\n    resources: {memory: 4}", ["resources.memory", "Did you mean 'memory_gb'"]),
        (HEAD + "    grid: {i: [.nan]}", ["JSON cannot hold"]),
        (HEAD + "    grid: {i: ['${vars.x}']}", ["vars.x"]),
        (HEAD + "\tgrid: {}", ["sweep.yaml:4", "spaces, not tabs"]),
        (HEAD + "    grid: {i: {range: [0, 6000000]}}", ["6,000,000 runs", "max_runs=6000000"]),
        (HEAD + "    grid: {i: {range: [0, 9000000000000000000]}}\n    repeats: 9", ["the limit is 5,000,000"]),
        ("a: &a [*a]", ["nested more than"]),
        ("a: " + "[" * 50_000, ["nest"]),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            ["1,000,000 values"],
        ),
        (HEAD + "    grid:\xa0{i: [1]}", ["no-break space"]),
        ("- a list", ["key: value"]),
        ("", ["'experiments' is required"]),
        ("include: [sweep.yaml]", ["includes this file in turn"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_bad_input_names_the_place_and_the_remedy(plan, text, said):
    with pytest.raises(InputError) as raised:
        plan(text)
    for part in ["sweep.yaml", *said]:
        assert part in str(raised.value)


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("experiments.f.repeats=2", "unknown experiment 'f'"),
        ("repeats=2", "experiments.NAME"),
        ("repeats", "key=value"),
        ("experiments.e.repeets=2", "Did you mean 'repeats'"),
    ],
)
def test_bad_override(plan, override, said):
    with pytest.raises(InputError, match=said):
        plan(HEAD + "    grid: {i: [1]}", override)


def test_overrides_reach_interpolations(plan):
    text = "vars: {values: [1]}\n" + HEAD + "    grid:\n      i: ${vars.values}\n"
    manifest = plan(text, "vars.values=[5, 6]", "experiments.e.repeats=2")
    assert cells(manifest) == [{"i": i, "seed": seed} for i in (5, 6) for seed in (0, 1)]


def test_include_merges_experiments_and_keeps_each_files_folder(plan, project):
    project.write("parts/base.yaml", HEAD + "    grid: {i: [1, 2]}\n  f: {stage: 'tests.cells:echo'}")
    manifest = plan("include: [parts/base.yaml]\nexperiments: {e: {params: {seconds: 2}}, f: null}")
    assert [block.params_of(1) for block in manifest.blocks] == [{"i": 2, "seconds": 2, "seed": 0}]
    assert manifest.folders["experiments.e"] == str(project.folder / "parts")


def test_a_file_saved_by_a_windows_editor_reads_the_same(plan, project):
    text = HEAD + "    grid: {i: [é]}\n"
    expected = plan(text).blocks[0].ids
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        (project.folder / "saved.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert plan("include: [saved.yaml]").blocks[0].ids == expected


def test_exclude_sees_a_parameter_that_fills_in_for_an_axis(plan):
    text = HEAD + "    grid: [{i: [1]}, {i: [2], seed: [0, 5]}]\n    params: {seed: 0}\n    exclude: [{seed: 0}]"
    assert cells(plan(text)) == [{"i": 2, "seed": 5}]


def test_two_modules_of_one_name_are_refused(plan, project):
    for name in "xy":
        project.write(f"{name}/twin_cells.py", "def work():\n    return {}")
        project.write(f"{name}/part.yaml", {"experiments": {name: {"stage": "twin_cells:work"}}})
    with pytest.raises(InputError, match="two modules of one name"):
        plan("include: [x/part.yaml, y/part.yaml]")


def test_a_path_for_a_dataset_of_a_shipped_file_starts_from_the_users_folder(project):
    path = project.write("mine.yaml", {"include": ["downstream"]})
    sweep = sweep_file.load(str(path), ["datasets.nips.path=my"])
    assert sweep.folder("datasets", "nips") == project.folder
