"""Files and folders appear whole or not at all."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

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


@pytest.fixture(params=["a local disk", "a disk like NFS"])
def folder(request, tmp_path, monkeypatch):
    """A folder on a disk that has files without a name, or one that refuses them."""
    real_open = os.open

    def open_as_nfs_does(path, flags, *rest, **options):
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return real_open(path, flags, *rest, **options)

    if request.param == "a disk like NFS":
        monkeypatch.setattr(os, "open", open_as_nfs_does)
    return tmp_path


def test_of_many_who_create_a_file_at_once_one_makes_it(folder):
    with ThreadPoolExecutor(8) as pool:
        for name in map(str, range(20)):
            made = list(pool.map(atomic.create, [folder / "new" / name] * 8, [b"%d" % i * 5000 for i in range(8)]))
            assert made.count(True) == 1
            assert (folder / "new" / name).read_bytes() == b"%d" % made.index(True) * 5000
    assert len(os.listdir(folder / "new")) == 20


def test_a_file_that_does_not_fit_on_the_disk_is_not_created(folder, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        atomic.create(folder / "result", b"whole")
    assert os.listdir(folder) == []


def test_a_lasting_error_is_waited_for_once_however_operations_nest(tmp_path, monkeypatch):
    def broken(*arguments, **options):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    pauses = []
    monkeypatch.setattr(atomic.time, "sleep", pauses.append)
    monkeypatch.setattr(os, "mkdir", broken)
    with pytest.raises(OSError, match="Input/output"):
        atomic.write(tmp_path / "new" / "file", b"")
    assert 7 < sum(pauses) < 8
