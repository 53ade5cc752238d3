"""A result is used only for the code and data that made it, or after an edit that the user accepted."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from sentlm.errors import InputError
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from tests.support import ROOT, Project, wait_for
from tests.sweep.edits import calls, edit, run, scores, sweep_of

SCRIPT = """
    import json, random, sys
    from helper import scaled

    def main(x, data, out):
        with open("calls.log", "a") as log:
            log.write(x + "\\n")
        json.dump({"test_f1": scaled(float(x)) + float(open(data).read())}, open(out, "w"))

    if __name__ == "__main__":
        main(*sys.argv[1:])
"""
HELPER = """
    def scaled(x):
        return x * 10

    def unused():
        return 1
"""


def with_script(project, **top):
    project.write("train.py", SCRIPT)
    project.write("helper.py", HELPER)
    project.write("data.txt", "1")
    command = ["python", "train.py", "{x}", "data.txt", "{metrics}"]
    project.write("s.yaml", {"experiments": {"e": {"command": command, "grid": {"x": [1, 2]}}}} | top)
    return project


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def test_a_fix_is_noticed_by_every_command_and_going_back_brings_the_results_back(project):
    with_script(project).sentlm("run", "s.yaml")
    assert (scores(project), calls(project)) == ([11, 21], 2)
    edit(project, "helper.py", "x * 10", "x * 100")

    plan, status = project.plan("s.yaml"), project.status("s.yaml")
    assert (plan["stale"], plan["done"], status["stale"], status["done"]) == (2, 0, 2, 0)
    assert plan["cpu_hours"] >= plan["staleness"]["cpu_hours"] * 0.99 > 0  # the former has the workers' start too
    assert "scaled() in helper.py" in project.sentlm("plan", "s.yaml").stdout
    listed = project.sentlm("results", "s.yaml", "--format", "json")
    assert json.loads(listed.stdout) == []
    assert "2 results are stale" in listed.stderr
    assert "stale" in project.sentlm("report", "s.yaml", "--strict", "--tables-only", status=1).stderr
    assert "stale" in project.sentlm("export", "s.yaml").stderr
    assert project.results("s.zip") == []

    project.sentlm("run", "s.yaml")
    assert (scores(project), calls(project)) == ([101, 201], 2)
    project.sentlm("report", "s.yaml", "--strict", "--tables-only")
    edit(project, "helper.py", "x * 100", "x * 10")
    run(project)
    assert (scores(project), calls(project)) == ([11, 21], 0)


def test_changed_data_is_stale_and_the_old_data_finds_its_results(project):
    run(with_script(project))
    for text, expected, done in (("5", [15, 25], 4), ("1", [11, 21], 0), ("5", [15, 25], 0)):
        project.write("data.txt", text)
        assert sweep_of(project).status().stale == 2
        run(project)
        assert (scores(project), calls(project)) == (expected, done)


def test_harmless_edits_and_a_move_change_nothing(project, tmp_path_factory, monkeypatch):
    run(with_script(project))
    calls(project)
    edit(project, "helper.py", "return 1", "return 2")
    edit(
        project, "helper.py", "    return x * 10", '    """Scales."""\n    print(f"x is {x}")\n    return (x*10)  # so'
    )
    project.write("other.py", "A = 1")
    os.utime(project.folder / "data.txt", (1, 1))
    moved = Project(tmp_path_factory.mktemp("elsewhere") / "deeper")
    for name in os.listdir(project.folder):
        shutil.move(project.folder / name, moved.folder)
    monkeypatch.chdir(moved.folder)
    assert (sweep_of(moved).status().done, sweep_of(moved).plan().to_run) == (2, 0)
    sweep_of(moved).resume()
    assert (scores(moved), calls(moved)) == ([11, 21], 0)
    moved.write("data.txt", "2")
    assert sweep_of(moved).status().stale == 2


def test_two_projects_in_one_store_share_only_what_is_the_same(project):
    first, same, other_code, other_data = (
        with_script(Project(project.folder / name, project.store)) for name in ("a", "b", "c", "d")
    )
    edit(other_code, "train.py", "+ float", "- float")
    other_data.write("data.txt", "3")
    for one, expected, done in ((first, 11, 2), (same, 11, 0), (other_code, 9, 2), (other_data, 13, 2), (first, 11, 0)):
        assert sweep_of(one).plan().stale == 0
        run(one)
        assert (scores(one)[0], calls(one)) == (expected, done)


def test_two_projects_that_differ_in_data_alone_never_wait_for_the_same_run(project):
    first, second = (with_script(Project(project.folder / name, project.store)) for name in "ab")
    second.write("data.txt", "3")
    sweep_of(first).run(trial=True)
    planned = launches.latest(Store(first.store), str(first.folder / "s.yaml")).runs.keys()
    run(second)
    assert planned.isdisjoint(sweep_of(second).results()["id"])


def test_two_experiments_with_scripts_of_one_name(project):
    for name, factor in (("a", "10"), ("b", "99")):
        part = with_script(Project(project.folder / name))
        edit(part, "helper.py", "10", factor)
        edit(part, "s.yaml", "  e:", f"  {name}:")
    project.write("s.yaml", {"include": ["a/s.yaml", "b/s.yaml"]})
    run(project)
    assert scores(project) == [11, 21, 100, 199]
    edit(project, "b/helper.py", "99", "98")
    assert {row["experiment"]: row["stale"] for row in sweep_of(project).status().groups} == {"a": 0, "b": 2}


def test_what_is_dear_is_held_until_it_is_accepted_or_redone(project):
    run(with_script(project, redo_minutes=0))
    calls(project)
    edit(project, "helper.py", "x * 10", "x * 10 + (x > 1)")
    edit(project, "s.yaml", "- 2", "- 2\n      - 3")
    said = project.sentlm("run", "s.yaml", status=1).stderr
    assert all(f"sentlm {verb} s.yaml" in said for verb in ("recheck", "accept", "redo"))
    assert (scores(project), calls(project), sweep_of(project).status().stale) == ([32], 1, 2)
    project.sentlm("report", "s.yaml", "--strict", "--tables-only", status=1)

    project.sentlm("accept", "s.yaml", "x=1", "--why", "It adds nothing at 1 & below")
    assert (scores(project), calls(project), sweep_of(project).status().stale) == ([11, 32], 0, 1)
    project.sentlm("redo", "s.yaml", "state=stale")
    assert (scores(project), calls(project)) == ([11, 22, 32], 1)
    project.sentlm("report", "s.yaml", "--strict", "--tables-only", "--out", "report")
    assert "It adds nothing at 1 & below" in (project.folder / "report/appendix/accepted_edits.csv").read_text()
    assert "nothing to accept" in project.sentlm("accept", "s.yaml", "--why", "again", status=2).stderr

    edit(project, "helper.py", "(x > 1)", "(x > 2)")
    assert sweep_of(project).status().stale == 3


def test_accepted_data_counts_until_it_changes_again(project):
    run(with_script(project))
    project.write("data.txt", "1.0")
    assert sweep_of(project).accept(why="the same number").done == 2
    run(project)
    assert calls(project) == 2
    project.write("data.txt", "2")
    assert sweep_of(project).status().stale == 2


FUNCTIONS = """
    import functools, random

    def load(name):
        return float(open(f"data/{name}.txt").read())

    cached = functools.cache(load)

    def fit(corpus, seed=0):
        with open("calls.log", "a") as log:
            log.write("run\\n")
        return {"test_f1": load(corpus), "drawn": random.random()}

    def fit_cached(corpus, seed):
        return {"test_f1": cached(corpus)}
"""


def with_functions(project, stage="fit", **experiment):
    project.write("fitting.py", FUNCTIONS)
    project.write("data/a.txt", "1")
    project.write("data/b.txt", "2")
    experiment = {"stage": f"fitting:{stage}", "grid": {"corpus": ["a", "b"]}, "repeats": 2} | experiment
    project.write("s.yaml", {"experiments": {"e": experiment}})
    return project


def test_only_the_runs_that_read_a_file_depend_on_it_and_an_edit_moves_no_seed(project):
    run(with_functions(project))
    drawn = scores(project, "drawn")
    calls(project)
    project.write("data/a.txt", "7")
    edit(project, "fitting.py", "cached(corpus)", "cached(corpus) + 1")
    run(project)
    assert (scores(project), calls(project)) == ([7, 7, 2, 2], 2)
    edit(project, "fitting.py", "load(corpus),", "load(corpus) + 1,")
    run(project)
    assert (scores(project), scores(project, "drawn")) == ([8, 8, 3, 3], drawn)


def test_a_run_depends_on_what_an_earlier_run_left_in_a_cache(project):
    run(with_functions(project, "fit_cached"))
    project.write("data/a.txt", "7")
    run(project)
    assert scores(project) == [7, 7, 2, 2]


def test_a_sweep_file_that_changed_fails_strict_but_its_comments_and_resources_do_not(project):
    run(with_functions(project))
    edit(project, "s.yaml", "repeats: 2", "repeats: 2  # enough\n    resources: {cpus: 1}")
    assert sweep_of(project).status().warnings == []
    edit(project, "s.yaml", "repeats: 2", "repeats: 3")
    assert "sweep file has changed" in project.sentlm("report", "s.yaml", "--strict", "--tables-only", status=1).stderr


READERS = {
    "pandas": ("pd.DataFrame({'x': [v]}).to_parquet(p)", "pd.read_parquet(p).x[0]"),
    "pyarrow": ("pa.csv.write_csv(pa.table({'x': [v]}), p)", "pa.csv.read_csv(p)['x'][0].as_py()"),
    "safetensors": ("st.save_file({'x': np.array([v])}, p)", "st.load_file(p)['x'][0]"),
    "h5py": ("h5py.File(p, 'w').create_dataset('x', data=[v]).file.close()", "h5py.File(p)['x'][0]"),
}
IMPORTS = "import h5py, numpy as np, pandas as pd, pyarrow as pa, pyarrow.csv, safetensors.numpy as st"


@pytest.mark.slow
def test_files_that_are_read_in_c_are_seen(project):
    def write(value):
        for name, (writer, _) in READERS.items():
            exec(f"{IMPORTS}\n{writer}", {"p": str(project.folder / f"{name}.bin"), "v": value})

    readers = ", ".join(f"{name!r}: lambda p: {reader}" for name, (_, reader) in READERS.items())
    project.write("r.py", f"{IMPORTS}\ndef read(by):\n    return {{'test_f1': int({{{readers}}}[by](by + '.bin'))}}\n")
    project.write("s.yaml", {"experiments": {"e": {"stage": "r:read", "grid": {"by": list(READERS)}}}})
    for value in (1, 2):
        write(value)
        run(project)
        assert scores(project) == [value] * 4


def test_outputs_do_not_count_but_listings_missing_files_and_declared_reads_do(project):
    project.write(
        "t.py",
        """
        import glob, json, os, subprocess, sys, time
        try:
            bonus = float(open("optional.txt").read())
        except FileNotFoundError:
            bonus = 0
        with open(f"out/{sys.argv[1]}.txt", "w") as stream:
            stream.write(str(time.time()))
        open(f"out/{sys.argv[1]}.txt").read(), os.listdir("out")
        hidden = float(subprocess.check_output(["sh", "-c", f"cat secret-{sys.argv[1]}*"]))
        json.dump({"test_f1": len(glob.glob("shards/*.txt")) + bonus + hidden}, open(sys.argv[-1], "w"))
        """,
    )
    for name in ("out/old.txt", "shards/0.txt", "secret-1.txt", "secret-2.txt"):
        project.write(name, "0")
    command = ["python", "t.py", "{x}", "--out=out", "{metrics}"]
    project.write(
        "s.yaml", {"experiments": {"e": {"command": command, "grid": {"x": [1, 2]}, "reads": ["secret-{x}.txt"]}}}
    )
    assert run(project).done == 2
    steps = [("out/1.txt", 0, [1, 1]), ("shards/notes.md", 0, [1, 1]), ("shards/1.txt", 2, [2, 2])]
    for name, stale, expected in [*steps, ("optional.txt", 2, [12, 12]), ("secret-2.txt", 1, [12, 22])]:
        project.write(name, "10")
        assert sweep_of(project).plan().stale == stale, name
        run(project)
        assert scores(project) == expected
    with pytest.raises(InputError, match=r"reads.*there is no file .*secret-3"):
        sweep_of(project, "experiments.e.grid.x=[3]").plan()


WAITS = """
    import json, os, sys, time
    from pathlib import Path
    {imports}
    Path(__file__).with_name("started").touch()
    while not os.path.exists("{go}"):
        time.sleep(0.02)
    json.dump({{"test_f1": VALUE, "where": os.path.dirname(os.path.abspath(__file__))}}, open(sys.argv[-1], "w"))
"""
FORMS = {
    "script": ["python", "pkg/train.py"],
    "module": ["python", "-m", "pkg.train"],
    "shell": ["bash", "run.sh"],
    "nested shell": ["./outer.sh"],
    "shell text": ["sh", "-c", 'exec sh run.sh "$0" "$1"'],
}


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_during_a_sweep_reaches_no_run(project, form):
    imports = "from value import VALUE" if form == "script" else "from pkg.value import VALUE"
    project.write("pkg/__init__.py", "")
    project.write("pkg/value.py", "VALUE = 1")
    project.write("pkg/train.py", WAITS.format(imports=imports, go=project.folder / "go"))
    project.write(
        "run.sh", f'cd "$(dirname "$0")"\nexport PYTHONPATH=.\n{sys.executable} pkg/train.py "$@"\ntouch beside\n'
    )
    project.write("outer.sh", '#!/bin/bash\nHERE=$(dirname "${BASH_SOURCE[0]}")\nbash "$HERE/run.sh" "$@"\n').chmod(
        0o755
    )
    command = [*FORMS[form], "{x}", "{metrics}"]
    project.write("s.yaml", {"experiments": {"e": {"command": command, "grid": {"x": [1, 2, 3]}}}})
    before = {name: (project.folder / name).read_text() for name in ("pkg/value.py", "pkg/train.py", "run.sh")}
    with project.start("run", "s.yaml", "--workers", 1) as process:
        wait_for((project.folder / "pkg/started").exists)
        project.write("pkg/value.py", "VALUE = 9")
        (project.folder / "pkg/train.py").unlink()
        project.write("run.sh", "exit 1\n" * 100)
        project.write("go", "")
        said = process.communicate()[1]
    assert [record["metrics"] for record in project.records().values()] == [
        {"test_f1": 1, "where": str(project.folder / "pkg")}
    ] * 3, said
    assert (project.folder / "beside").exists() == ("shell" in form)
    for name, text in before.items():
        project.write(name, text)
    assert sweep_of(project).status().done == 3
    project.write("pkg/value.py", "VALUE = 9")
    assert sweep_of(project).status().stale == 3


def test_a_frozen_script_sees_the_project_as_by_hand_and_can_spawn_workers(project):
    project.write(
        "src/train.py",
        """
        import json, multiprocessing, pathlib, sys
        def width(_):
            return json.loads((pathlib.Path(__file__).resolve().parent.parent / "configs/local.json").read_text())
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                json.dump({"test_f1": pool.map(width, [0])[0], "path": sys.path[0]}, open(sys.argv[1], "w"))
        """,
    )
    project.write("configs/local.json", "256")
    project.write("sweeps/s.yaml", {"experiments": {"e": {"command": ["python", "../src/train.py", "{metrics}"]}}})
    sweep = sweep_of(project, name="sweeps/s.yaml")
    sweep.run()
    assert sweep.results()[["test_f1", "path"]].values.tolist() == [[256, str(project.folder / "src")]]
    project.write("configs/local.json", "128")
    assert sweep.status().stale == 1


def test_a_module_that_is_imported_by_a_computed_name_counts_for_the_runs_that_load_it(project):
    project.write(
        "t.py",
        "import importlib, json, sys\nvalue = importlib.import_module('m_' + sys.argv[1]).V\n"
        "json.dump({'test_f1': value}, open(sys.argv[2], 'w'))",
    )
    project.write("m_a.py", "V = 1")
    project.write("m_b.py", "V = 2")
    project.write(
        "s.yaml", {"experiments": {"e": {"command": ["python", "t.py", "{m}", "{metrics}"], "grid": {"m": ["a", "b"]}}}}
    )
    run(project)
    project.write("m_a.py", "V = 1  # the same")
    project.write("m_b.py", "V = 33")
    assert sweep_of(project).plan().stale == 1
    run(project)
    assert scores(project) == [1, 33]


STEPS = """
    import json, pathlib, sys
    saved = pathlib.Path(sys.argv[1], "state.json")
    step, total = json.loads(saved.read_text()) if saved.exists() else (0, 0)
    size = float(open("size.txt").read())
    for step in range(step, 10):
        if step == 6 and pathlib.Path("stop").exists():
            sys.exit(1)
        total += SIGN * size
        saved.write_text(json.dumps([step + 1, total]))
    json.dump({"test_f1": total}, open(sys.argv[2], "w"))
""".replace("SIGN", "-1")


@pytest.mark.parametrize(("change", "expected"), [("code", 10), ("data", -20), ("accepted", -2), ("comment", -10)])
def test_a_checkpoint_is_continued_only_by_the_code_and_data_that_made_it(project, change, expected):
    project.write("t.py", STEPS)
    project.write("size.txt", "1")
    project.write("stop", "")
    project.write("s.yaml", {"experiments": {"e": {"command": ["python", "t.py", "{checkpoints}", "{metrics}"]}}})
    assert run(project).failed == 1
    (project.folder / "stop").unlink()
    if change == "data":
        project.write("size.txt", "2")
    else:
        edit(project, "t.py", "-1 * size", "-1 * size  # down" if change == "comment" else "1 * size")
    assert sweep_of(project).plan().restarted == (change != "comment")
    if change == "accepted":
        sweep_of(project).accept(why="Only the later steps matter")
    sweep_of(project).resume()
    assert scores(project) == [expected]


CHAIN = """
    import os
    from sentlm import Stage

    class Weights(Stage):
        def run(self, context):
            context.artifact.mkdir(parents=True)
            (context.artifact / "w").write_text(str(10 + int.from_bytes(os.urandom(4)) / 2**32))
            return {}

    class Score(Stage):
        lr: int
        seed: int = 0

        def needs(self, catalogue):
            return {"weights": Weights()}

        def run(self, context):
            weight = float((context.upstream["weights"].artifact / "w").read_text())
            return {"dev_f1": -abs(self.lr - weight // 10), "test_f1": weight}
"""


def test_a_change_upstream_passes_to_what_follows_and_to_the_choice_of_a_setting(project):
    project.write("chain.py", CHAIN)
    tuned = {"tune": {"lr": [1, 2, 3]}, "select": {"metric": "dev_f1"}, "repeats": 2, "protocol": "winner"}
    project.write("s.yaml", {"experiments": {"e": {"stage": "chain:Score"} | tuned}})

    def repeated():
        rows = sweep_of(project).results()
        return list(rows[(rows.experiment == "e") & (rows.seed == 1)].lr)

    total = run(project).done
    assert repeated() == [1]
    edit(project, "chain.py", '"test_f1": weight', '"test_f1": weight + 0')
    assert sweep_of(project).status().stale == total - 1
    edit(project, "chain.py", "str(10 +", "str(30 +")
    assert sweep_of(project).status().stale == total
    run(project)
    assert repeated() == [3]


@pytest.mark.parametrize("accepted", [False, True])
def test_weights_that_are_made_again_are_not_mixed_with_results_from_the_lost_ones(project, accepted):
    project.write("chain.py", CHAIN)
    project.write("s.yaml", {"experiments": {"e": {"stage": "chain:Score", "grid": {"lr": [1]}}}, "redo_minutes": 0})
    run(project)
    shutil.rmtree(project.store / "artifacts")
    assert run(project).done == 2
    edit(project, "s.yaml", "- 1", "- 1\n      - 2")
    assert run(project).done == 0
    if accepted:
        sweep_of(project).accept(why="Training repeats")
        sweep_of(project).resume()
    else:
        project.sentlm("redo", "s.yaml", "state=stale")
    assert (len(scores(project)), len(set(scores(project)))) == (2, 1 + accepted)
    assert sweep_of(project).plan().to_run == 0


def test_a_sweep_object_answers_for_its_own_overrides(project):
    with_functions(project)
    a, b, never = (sweep_of(project, f"experiments.e.grid.corpus={corpus}") for corpus in ("[a]", "[b]", "[a,b]"))
    a.run()
    b.run()
    assert (set(a.results().test_f1), set(b.results().test_f1), a.status().done) == ({1}, {2}, 2)
    with pytest.raises(InputError, match="has not been launched with the overrides"):
        never.status()


def test_packages_and_the_commit_are_recorded_and_make_nothing_stale(project, monkeypatch):
    def install(version):
        shutil.rmtree(library, ignore_errors=True)
        (library / f"my_lib-{version}.dist-info").mkdir(parents=True)
        (library / f"my_lib-{version}.dist-info/RECORD").write_text("mylib.py,,\n")
        (library / "mylib.py").write_text(f"VERSION = {version}")

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=project.folder, text=True).strip()

    library = project.folder / "env/site-packages"
    monkeypatch.setenv("PYTHONPATH", str(library))
    monkeypatch.syspath_prepend(library)
    with_script(project)
    edit(project, "helper.py", "def scaled", "import mylib\ndef scaled")
    git("init", "-q")
    git("add", "train.py")
    git("commit", "-qm", "Start")
    install(0.5)
    run(project)
    install(5.0)
    edit(project, "s.yaml", "- 2", "- 2\n      - 3")
    run(project)
    records = sorted(project.records().values(), key=lambda record: record["params"]["x"])
    assert [record["versions"]["my-lib"] for record in records] == ["0.5", "0.5", "5.0"]
    assert {record["commit"] for record in records} == {git("rev-parse", "HEAD")}
    assert json.loads((project.store / f"packages/{records[0]['packages']}.json").read_text())["my-lib"] == "0.5"
    project.sentlm("report", "s.yaml", "--strict", "--tables-only", "--out", "report")
    assert "versions of my-lib: 0.5 (2 runs), 5.0 (1 run)" in (project.folder / "report/report.md").read_text()


def test_an_editable_install_is_frozen_and_counts(project):
    project.write("checkout/src/mylib/__init__.py", "from .inner import VALUE")
    project.write("checkout/src/mylib/inner.py", "VALUE = 1")
    environment = project.folder / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    next(environment.glob("lib/*/site-packages")).joinpath("mylib.pth").write_text(str(project.folder / "checkout/src"))
    script = "import json, sys\nimport os\nos.system('sed -i s/1/2/ checkout/src/*/in*')\nimport mylib\n"
    project.write("t.py", script + "json.dump({'test_f1': mylib.VALUE}, open(sys.argv[1], 'w'))")
    project.write("s.yaml", {"experiments": {"e": {"command": ["env/bin/python", "t.py", "{metrics}"]}}})
    assert run(project).stale == 1
    assert [record["metrics"] for record in project.records().values()] == [{"test_f1": 1}]
    assert sweep_of(project).plan().staleness.changes == ["the top level of mylib/inner.py"]


ENCODER = """
    def encode(texts, table):
        scale = float(open(table).read())
        return [[len(text) * scale, text.count("e")] for text in texts]
"""
LENGTH = """
    from sentlm import Representation

    class Length(Representation):
        def needs(self, catalogue):
            return self.encoder_needs(catalogue)

        def run(self, context):
            return {"test_f1": float(self.open_encoder(context).encode(["four"])[0, 0])}
"""


def test_a_function_encoder_and_what_it_reads_count(project):
    project.write("enc.py", ENCODER)
    project.write("length.py", LENGTH)
    project.write("scale.txt", "1")
    shutil.copy(ROOT / "examples/reviews.csv", project.folder)
    experiments = {
        "own": {"stage": "length:Length", "params": {"encoder": "mine"}},
        "vectors": {"stage": "embed", "params": {"encoder": "mine", "dataset": "reviews"}},
    }
    sweep = {
        "encoders": {"mine": {"function": "enc:encode", "params": {"table": "scale.txt"}}},
        "datasets": {"reviews": {"task": "classification", "path": "reviews.csv"}},
        "experiments": experiments,
    }
    project.write("s.yaml", sweep)
    assert run(project).done == 2
    for name, old, new, expected in (("enc.py", "* scale", "* scale + 1", 5), ("scale.txt", "1", "2", 9)):
        edit(project, name, old, new)
        assert sweep_of(project).status().stale == 2
        run(project)
        assert scores(project)[0] == expected
    rows = (project.folder / "reviews.csv").read_text()
    for text, stale in ((rows.replace("\n", "\r\n"), 0), (rows.rstrip().rpartition("\n")[0], 1)):
        project.write("reviews.csv", text)
        groups = sweep_of(project).status().groups
        assert {row["experiment"]: row["stale"] for row in groups} == {"own": 0, "vectors": stale}
