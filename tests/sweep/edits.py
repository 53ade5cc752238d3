"""Helpers for tests that edit a project between its runs."""

import sentlm


def edit(project, name, old, new):
    path = project.folder / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def calls(project):
    """How many runs were done since the last call."""
    path = project.folder / "calls.log"
    count = len(path.read_text().splitlines()) if path.exists() else 0
    path.unlink(missing_ok=True)
    return count


def sweep_of(project, *overrides, name="s.yaml"):
    return sentlm.Sweep(project.folder / name, overrides, store=project.store)


def scores(project, metric="test_f1", name="s.yaml"):
    return list(sweep_of(project, name=name).results()[metric])


def run(project, *overrides):
    return sweep_of(project, *overrides).run(workers=1)
