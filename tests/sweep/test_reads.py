"""Which files count as a run's data, in the ways that real scripts read and write them."""

import pytest

from tests.support import Project
from tests.sweep.edits import run, scores, sweep_of

START = "import glob, json, os, pathlib, sys\n"
END = "\njson.dump({'test_f1': score}, open(sys.argv[-1], 'w'))\n"


def scripted(project, body, *command, at="", **experiment):
    project.write(f"{at}t.py", START + body + END)
    command = [*(command or ["python", "t.py"]), "{x}", "{metrics}"]
    project.write("s.yaml", {"experiments": {"e": {"command": command, "grid": {"x": [1, 2]}} | experiment}})


def follows(project, name, before, after):
    """Check that a sweep is current after its run, and follows a change to one file."""
    assert (run(project).stale, scores(project), sweep_of(project).plan().to_run) == (0, before, 0)
    project.write(name, "5")
    assert (sweep_of(project).status().stale, run(project).stale, scores(project)) == (2, 0, after)


def test_data_beside_an_output_counts_after_many_files(project):
    for number in range(1100):
        project.write(f"images/{number}", "")
    project.write("labels.txt", "1")
    read_all = "[open(name).close() for name in glob.glob('images/*')]\n"
    scripted(project, f"{read_all}score = int(open('labels.txt').read())\nopen('model.bin', 'w')")
    follows(project, "labels.txt", [1, 1], [5, 5])


def test_a_listed_folder_counts_although_the_run_writes_there(project):
    project.write("data/a.txt", "1")
    total = "score = sum(int(open('data/' + name).read()) for name in os.listdir('data') if name.endswith('txt'))"
    scripted(project, f"{total}\nopen(f'data/stats{{sys.argv[1]}}.json', 'w')")
    follows(project, "data/b.txt", [1, 1], [6, 6])


def test_what_another_program_writes_is_an_output_and_what_it_is_given_is_data(project):
    project.write("gold.txt", "1")
    scripted(
        project, "os.system(f'expr {sys.argv[1]} + $(cat gold.txt) > score.txt')\nscore = int(open('score.txt').read())"
    )
    follows(project, "gold.txt", [2, 3], [6, 7])


def test_a_command_that_sets_pythonpath_is_still_watched_and_one_that_cannot_be_is_unchecked(project):
    project.write("d.txt", "1")
    scripted(project, "score = int(open('d.txt').read())", "env", "PYTHONPATH=src", "python3", "t.py")
    follows(project, "d.txt", [1, 1], [5, 5])
    scripted(project, "score = int(open('d.txt').read())", "python", "-I", "t.py")
    assert "2 results unchecked" in " ".join(run(project).warnings)


def test_a_module_that_a_shell_script_writes_is_not_frozen_and_one_that_python_writes_is_refused(project):
    project.write("config.py", "K = 0")
    project.write("go.sh", 'echo "K = $1" > config.py\npython3 t.py "$@"\n')
    scripted(project, "from config import K as score", "sh", "go.sh")
    assert (run(project).stale, scores(project), sweep_of(project).plan().to_run) == (0, [1, 2], 0)
    scripted(project, "open('config.py', 'w').write('K = 7')\nfrom config import K as score")
    assert "got the copy that was frozen" in str(run(project).failures)


def test_a_project_that_lacks_a_file_does_not_get_the_result_of_one_that_has_it(project):
    for name, expected in (("has", 22), ("lacks", 1)):
        one = Project(project.folder / name / "sweeps", project.store)
        if name == "has":
            one.write("../local.txt", "22")
        body = "path = pathlib.Path(__file__).resolve().parent / 'local.txt'\n"
        body += "try: score = int(path.read_text())\nexcept OSError: score = 1"
        scripted(one, body, "python", "../t.py", at="../")
        run(one)
        assert scores(one) == [expected] * 2


def test_a_functions_relative_path_starts_from_the_folder_of_the_launch(project, monkeypatch):
    project.write("fit.py", "def fit():\n    return {'test_f1': int(open('d.txt').read())}")
    project.write("s.yaml", {"experiments": {"e": {"stage": "fit:fit"}}})
    for value in (1, 2):
        monkeypatch.chdir(project.write(f"from{value}/d.txt", str(value)).parent)
        run(project)
        assert scores(project) == [value]


@pytest.mark.slow
def test_wrapped_readers_and_writers_behave_as_their_libraries_do(project):
    project.write("d.txt", "1")
    body = """import pickle, torch, pyarrow.parquet as pq
assert pickle.loads(pickle.dumps(pq.read_table)) is pq.read_table
torch.save(["d.txt", *map(str, range(2000))], "vocabulary.pt")
score = int(open("d.txt").read()) + len(torch.load("vocabulary.pt")) - 2001"""
    scripted(project, body)
    follows(project, "d.txt", [1, 1], [5, 5])
