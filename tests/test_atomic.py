"""Files and folders appear whole or not at all."""

import os

import pytest

from sentlm.utils import atomic


def make(path, kind, text):
    if kind == "folder":
        path.mkdir()
        path = path / text
    path.write_text(text)


def content(path):
    return [each.read_text() for each in (path.iterdir() if path.is_dir() else [path])]


@pytest.mark.parametrize("kind", ["file", "folder"])
@pytest.mark.parametrize(("replace", "kept"), [(True, "second"), (False, "first")])
def test_writing_replaces_or_keeps_what_is_there(tmp_path, kind, replace, kept):
    path = tmp_path / "new" / "thing"
    for text in ("first", "second"):
        with atomic.writing(path, replace=replace) as temporary:
            make(temporary, kind, text)
            assert path.exists() == (text == "second")
    assert content(path) == [kept]
    assert os.listdir(path.parent) == ["thing"]


@pytest.mark.parametrize("kind", ["file", "folder"])
def test_an_error_while_writing_leaves_the_old_one_and_nothing_else(tmp_path, kind):
    make(tmp_path / "thing", kind, "old")
    with pytest.raises(KeyboardInterrupt), atomic.writing(tmp_path / "thing") as temporary:
        make(temporary, kind, "new")
        raise KeyboardInterrupt
    assert content(tmp_path / "thing") == ["old"]
    assert os.listdir(tmp_path) == ["thing"]
