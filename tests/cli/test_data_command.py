import json

import pytest

from tests.data.samples import stories, write


def test_sizes_stand_beside_the_papers_with_warnings(project):
    files = {
        "train.txt": stories(20),
        "val.txt": stories(2, start=50, length=7),
        "test.txt": stories(4, start=19).upper(),
    }
    write(project.folder / "data/nips", files)
    done = project.sentlm("data", "nips", "aan", "--data", "data")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["nips", "ordering", "here", "19", "2", "4", "7", "3.3", "eos"] in rows
    assert ["paper", "2,448", "409", "402", "15", "6"] in rows
    assert "nips has 19 / 2 / 4 examples, and the paper 2,448 / 409 / 402" in done.stderr
    assert "nips: training examples left out because dev or test has them (1)" in done.stderr
    assert "AAN has no public download" in done.stderr
    published = project.sentlm("data", "paper", "nips", "--data", "data").stderr
    assert "nips has 20 / 2 / 4 examples" in published
    assert "nips: 1 of its 4 test examples are in train too: `as_published` keeps them" in published


def test_a_sweep_shows_its_own_datasets_with_overrides(project):
    write(project.folder, {"mine.txt": stories(30) + "Alone.\n"})
    experiment = {"stage": "sentence_model", "grid": {"encoder": ["bert"], "dataset": ["mine", "sind"]}}
    project.write(
        "s.yaml", {"datasets": {"mine": {"task": "ordering", "path": "mine.txt"}}, "experiments": {"x": experiment}}
    )
    done = project.sentlm("data", "s.yaml", "datasets.mine.limit=5", "--json")
    sind, mine = json.loads(done.stdout)
    assert (sind["name"], bool(sind["missing"]), sind["paper"]["train"]) == ("sind", True, 40155)
    assert [mine[key] for key in ("train", "dev", "test", "counts", "paper")] == [5, 3, 3, {"one_sentence": 1}, None]
    assert "documents of fewer than two sentences left out (1)" in done.stderr


@pytest.mark.slow
def test_run_gives_a_warning_about_the_data_once(project):
    write(project.folder, {"mine.txt": stories(30) + "Alone.\n", "own.py": "def f(some): return [[1.0] for _ in some]"})
    sweep = {"encoders": {"own": {"function": "own:f"}}, "datasets": {"mine": {"task": "ordering", "path": "mine.txt"}}}
    experiment = {"stage": "embed", "params": {"encoder": "own", "dataset": "mine"}}
    project.write("s.yaml", sweep | {"experiments": {"x": experiment}})
    assert project.sentlm("run", "s.yaml").stderr.count("fewer than two sentences left out") == 1


def test_bad_input_exits_with_two(project):
    assert "Did you mean 'rocstories'?" in project.sentlm("data", "rocstory", status=2).stderr
    write(project.folder / "data/nips", dict.fromkeys(["train", "dev", "test"], "version https://git-lfs.github.com"))
    assert "Git LFS pointer" in project.sentlm("data", "nips", "--data", "data", status=2).stderr
