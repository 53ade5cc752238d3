"""The arguments and the environment that a command's program gets."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.api.planning import as_launched, load_profile, make_plan
from sentlm.errors import InputError
from sentlm.sweep import identity
from sentlm.sweep.script.command_line import Command, CommandLine
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store


def command_lines(manifest):
    """For each cell, its command with its values."""
    block = manifest.blocks[0]
    for cell in range(len(block.ids)):
        location = manifest.inputs[manifest.requirements_at(block, cell).inputs["command"]].location
        yield CommandLine(Command(**location), block.arguments_of(cell) | {"metrics": "M"})


def arguments_of(manifest):
    return [line.arguments()[2:] for line in command_lines(manifest)]


@pytest.fixture
def planned(plan):
    """Plans a command that has these further arguments, and these further lines of YAML."""

    def planned(arguments, *lines, overrides=(), top=""):
        keys = "".join(f"\n    {line}" for line in lines)
        return plan(f'{top}\nexperiments:\n  e:\n    command: [echo, "{{metrics}}", {arguments}]{keys}\n', *overrides)

    return planned


def test_options_give_switches_absent_values_and_lists(planned):
    manifest = planned(
        "",
        'options: {--half: "{half}", --init: "{init}", --sizes: "{sizes}", -v: true, -q: false, --tag: "x{half}",',
        '  --both: [0.10, "{sizes}", "{init}"], "lr=": {init}, "set=": [1, 2]}',
        "grid: {zip: {half: [true, false], init: [null, warm.ckpt], sizes: [[64, 32], [3.10]]}}",
    )
    assert [" ".join(arguments) for arguments in arguments_of(manifest)] == [
        "--half --sizes 64 32 -v --tag xtrue --both 0.10 64 32 set=[1,2]",
        "--init warm.ckpt --sizes 3.10 -v --tag xfalse --both 0.10 3.10 warm.ckpt lr=warm.ckpt set=[1,2]",
    ]


NUMBERS = st.from_regex(r"[-+]?[0-9]{1,4}(\.[0-9]{0,7})?([eE][-+]?[0-9]{1,2})?|10_000|no|0x1F|\.5", fullmatch=True)


@given(NUMBERS)
def test_a_number_arrives_as_it_was_typed(planned, typed):
    keys = ['options: {-v: "{v}", -w: %s, -l: "{l}"}' % typed, f"grid: {{v: [{typed}]}}", f"params: {{l: [{typed}]}}"]  # noqa: UP031
    assert arguments_of(planned('"{v}", "x={v}"', *keys)) == [
        [typed, f"x={typed}", *f"-v {typed} -w {typed} -l {typed}".split()]
    ]


def test_spellings_come_through_variables_overrides_and_a_resumed_launch(planned, project):
    manifest = planned(
        '"{a}", "{b}", "c=${vars.c}"',
        'grid: {a: [1], b: ["${vars.c}"]}',
        "repeats: 0x1",
        "own_seed: true",
        top="vars: {c: -0.00005}",
        overrides=["experiments.e.grid.a=[3.1, 3.10]"],
    )
    assert arguments_of(manifest) == [[release, "-0.00005", "c=-0.00005"] for release in ("3.1", "3.10")]
    assert len(manifest.runs) == 2
    store = Store(project.store)
    launches.save(store, manifest)
    again = make_plan(as_launched(launches.load(store, "sweep", 1)), store, None, load_profile(None)).manifest
    assert (arguments_of(again), list(again.runs)) == (arguments_of(manifest), list(manifest.runs))


def test_a_stage_still_gets_numbers(plan, project):
    project.write("plain.py", "def work(v, name):\n    return {}")
    text = "vars: {v: 1e-5}\nexperiments:\n  e: {stage: 'plain:work', grid: {v: [3.10]}, params: {name: 'a${vars.v}'}}"
    assert plan(text).blocks[0].params_of(0) == {"v": 3.1, "name": "a1e-05"}


def test_a_computed_negative_number_does_not_look_like_a_flag(planned):
    assert arguments_of(planned('"{v}"', "grid: {v: {range: [-0.00005, 0, 1]}}")) == [["-0.00005"]]


def test_a_list_is_json_inside_an_argument_or_on_request(planned):
    manifest = planned('"x={v}", "{v:json}"', "grid: {v: [[0.10, 1e-5, 'a', 10_000], null, text]}")
    listed = '[0.10, 1e-5, "a", 10000]'
    assert arguments_of(manifest) == [[f"x={listed}", listed], ["x=null", "null"], ["x=text", '"text"']]


@pytest.mark.parametrize(
    ("placeholder", "typed", "value"), [("{v}", "0.5", 0.5), ("{v}", "1e-3", 0.001), ("{v:json}", "[1, 2]", [1, 2])]
)
def test_keys_are_those_of_the_released_format(planned, placeholder, typed, value):
    command = {"arguments": ["echo", "{metrics}", "{v}"], "metrics_file": "{metrics}"}
    key = identity.digest([f'command:echo\n1\n"v"={identity.canonical(value)}\n', identity.need("command", command)])
    [run_id] = planned(f'"{placeholder}"', f"grid: {{v: [{typed}]}}").runs
    assert run_id[8:] == key[8:]


def test_what_changes_a_result_changes_the_key(planned):
    keys = [
        [],
        ["options: {-a: 1, -b: 2}"],
        ["options: {-b: 2, -a: 1}"],
        ["env: {A: 1}"],
        [r"metrics_pattern: {f1: '(\d)'}"],
        ["metrics_row: best", "select: {metric: dev_f1}"],
        ["metrics_row: best", "select: {metric: dev_loss, mode: min}"],
        ['options: {-n: "{processes}"}'],
        ['options: {-n: "{processes}"}', "resources: {processes: 2}"],
    ]
    assert len({run_id[8:] for lines in keys for run_id in planned("", *lines).runs}) == len(keys)


def test_a_parameter_takes_the_place_of_a_newer_placeholder(planned):
    assert arguments_of(planned('"{port}", "{processes}"', "params: {port: 80, processes: 3}")) == [["80", "3"]]


@pytest.mark.parametrize(
    ("arguments", "lines", "said"),
    [
        ('"{v}"', ["grid: {v: [a, null]}"], r"grid.v: .* the word null.* `options`.*\{v:json\}"),
        ('"{v}"', ["params: {v: [1, 2]}"], r"params.v: .*\[1, 2\] as one text.* `options`.*\{v:json\}"),
        ("", ['options: {--lr: "{rl}"}', "params: {lr: 1}"], "e.options: unknown placeholder 'rl'"),
        ("", ['env: {A: "{x}"}'], "e.env: unknown placeholder 'x'"),
        ("", ["options: {--a b: 1}"], "e.options: '--a b' is no flag"),
        ("", ["options: {--a: {b: 1}}"], "e.options: each argument is one text"),
        ("", ["options: [--a]"], "e.options: .*expected a mapping"),
        ("", ["env: {A=B: 1}"], "no name for a variable"),
        ("", ["env: {HF_TOKEN: hf_" + "aB3" * 12 + "}"], "a token or a password"),
        ('"{dataset.train}"', [], "Name the dataset under `grid` or `params`"),
        ('"{dataset.val}"', ["params: {dataset: nips}"], "Valid: dataset.train, dataset.dev"),
        ('"{dataset.test}"', ["grid: {dataset: [nisp]}"], "grid.dataset: unknown dataset 'nisp'"),
        ('"{dataset.test}"', ["grid: {dataset: [3]}"], "must be a dataset's name"),
        ("", ["metrics_row: best"], "e.metrics_row: nothing says which row is best"),
        ("", ["metrics_row: best", "select: {metric: test_f1}"], "a test metric"),
        ("", ["metrics_pattern: {f1: '('}"], "no regular expression"),
        ("", ["metrics_pattern: {f1: 'F1'}"], "must have one group"),
        ("", ["metrics_pattern: '(.*)'"], "names no metric"),
        ("", ["metrics_file: /results.json"], "overwrite each other's"),
        ('"{processes}"', ["resources: {nodes: 2}"], "e.resources: a command runs on one node"),
    ],
)
def test_what_is_refused_when_planning(planned, arguments, lines, said):
    with pytest.raises(InputError, match=said):
        planned(arguments, *lines)


SHOW = """
import json, os, sys
import helper
names = ["RATE", "GONE", "TOKENIZERS_PARALLELISM", "TEXT"]
seen = {name: os.environ.get(name) for name in names}
metrics = {"value": helper.VALUE, "key_length": len(os.environ["KEY"]), "seen": json.dumps(seen)}
json.dump(metrics, open(sys.argv[1], "w"))
os.system("echo VALUE = 2 > lib/helper.py")  # as an editor would, between the two runs
"""


def test_env_reaches_the_program_with_its_secrets_and_its_frozen_search_path(project):
    secret = "sk-" + "a1B2" * 10
    project.write("show.py", SHOW)
    project.write("lib/helper.py", "VALUE = 1")
    project.write(
        "sweep.yaml",
        """
        experiments:
          e:
            command: [python, show.py, "{metrics}"]
            env: {RATE: "{lr}", GONE: null, TOKENIZERS_PARALLELISM: false, TEXT: "$(echo) {{x}}", PYTHONPATH: lib,
              KEY: "${oc.env:MY_API_KEY}"}
            grid: {lr: [1e-5, 0.10]}
        """,
    )
    project.env |= {"MY_API_KEY": secret, "GONE": "here"}
    assert "2 results are stale" in project.sentlm("run", "sweep", "--workers", 1, status=1).stderr
    metrics = [record["metrics"] for record in project.records().values()]
    assert [(each["value"], each["key_length"]) for each in metrics] == [(1, len(secret))] * 2
    fixed = {"GONE": None, "TOKENIZERS_PARALLELISM": "false", "TEXT": "$(echo) {x}"}
    seen = sorted((json.loads(each["seen"]) for each in metrics), key=lambda each: each["RATE"])
    assert seen == [fixed | {"RATE": "0.10"}, fixed | {"RATE": "1e-5"}]
    assert not any(secret.encode() in path.read_bytes() for path in project.store.rglob("*") if path.is_file())


def test_a_file_in_an_options_list_counts_as_data(project):
    project.write("a.txt", "1")
    project.write("sum.sh", 'echo "{\\"n\\": $(cat "$3")}" > "$1"')
    experiment = {
        "command": ["sh", "sum.sh", "{metrics}"],
        "options": {"-f": "{files}"},
        "params": {"files": ["a.txt"]},
    }
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    project.sentlm("run", "sweep", "--workers", 1)
    project.write("a.txt", "22")
    assert project.plan("sweep")["stale"] == 1
