import csv
import gzip
import io
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.errors import InputError
from sentlm.text import decoding, find_header, lines, read_jsonl, read_lines, read_rows, read_text, rows_under

CELLS = st.text('ab ,;"é\u2028', min_size=1, max_size=6).map(str.strip).filter(bool)


@pytest.fixture
def file(tmp_path):
    def file(content):
        (tmp_path / "file.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "file.txt"

    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(file, encoding, newline):
    text = "plain\n\n“Café” costs 3 €\nlast"
    assert read_text(file(text.replace("\n", newline).encode(encoding))) == text + "\n"


def test_windows_1252_is_noticed_however_late_it_comes(file):
    assert list(read_lines(file(b"plain\n" * 20_000 + b"caf\xe9\n")))[-1] == (20_001, "café")


def test_only_line_ends_end_a_line(file):
    line = "a\u2028b\u2029c\x85d\x0be\x0cf\x1cg\rh"
    assert list(read_lines(file(f"{line}\r\nnext\n"))) == [(1, line), (2, "next")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("é\n".encode() + "é\n".encode("cp1252"), "line 2: this is not valid utf-8.*mixes encodings"),
        ("ok\né".encode() + b"\xc3\n", "line 2: this is not valid utf-8.*damaged"),
        ("Жизнь прекрасна\n".encode() * 200 + b"\xe9 x\n", "line 201: this is not valid utf-8"),
        ("cut short\n".encode("utf-16")[:-1], "line 1: this is not valid utf-16: the file is damaged"),
        (b"a good first line\n" * 20 + b"then \0\0", "line 21: there are zero bytes"),
        (b"a good first line\nthen \0\0", "the file is damaged, is not text"),
        (gzip.compress(b"text\n" * 100, mtime=0)[:-9], "compressed file is damaged"),
        ("version https://git-lfs.github.com/spec/v1\n".encode("utf-16"), "git lfs pull"),
        (b"PK\x03\x04\x14\0\x06\0", "Excel workbook"),
        (b"\n<!DOCTYPE html>\n<html>", "web page"),
    ],
    ids=range(10),
)
def test_what_is_not_text_is_refused(file, content, message):
    with pytest.raises(InputError, match=rf"file\.txt.*{message}"):
        read_text(file(content))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("ok\nЖизнь прекрасна", "cp1251"), ("ok\nこんにちは", "shift-jis"), ("ok\n我们在河边的咖啡馆见面。", "gbk")],
)
def test_other_alphabets_are_detected(file, text, encoding):
    assert read_text(file(text.encode(encoding))) == f"{text}\n"


@pytest.mark.parametrize(
    "content",
    [
        "é\n".encode() + "é\n".encode("cp1252"),
        "ok\né".encode() + b"\xc3\n",
        b"ok\n" + "Жизнь".encode("cp1251"),
        "ok\nこんにちは\n".encode("shift-jis"),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("named", [True, False], ids=["named", "large"])
def test_what_must_be_utf8_and_is_not_is_refused_with_its_line(file, monkeypatch, content, named):
    if not named:
        monkeypatch.setattr(lines, "LARGE_BYTES", 2)
    with pytest.raises(InputError, match=r"file\.txt, line 2: this is not valid utf-8.*`encoding:`"):
        read_text(file(content), "utf-8" if named else None)


def test_what_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "absent"):
        with pytest.raises(InputError, match=f"cannot read {path}"):
            read_text(path)


@pytest.mark.parametrize("line", ["[1]", '{"a": 1, "a": 2}', "[" * 100_000, '{"a": ' + "9" * 5000 + "}"], ids=range(4))
def test_json_lines_hold_one_plain_object_each(file, line):
    with pytest.raises(InputError, match="line 3: "):
        list(read_jsonl(file(f"{{}}\n\n{line}\n")))


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_what_a_csv_writer_wrote_comes_back(file, rows, delimiter, quote_all):
    stream = io.StringIO()
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(stream, delimiter=delimiter, quoting=quoting).writerows([["Left ", "RIGHT"], *rows])
    path = file(stream.getvalue())
    header = find_header(path, lambda keys: {"left", "right"} <= set(keys))
    assert [list(row.values()) for _, row in rows_under(path, header)] == rows


@given(st.lists(st.lists(CELLS, min_size=2, max_size=4), min_size=1))
def test_quotes_never_change_the_shape_of_a_tab_separated_file(file, rows):
    rows = [[*row, "end"] for row in rows]
    path = file("".join("\t".join(row) + "\n" for row in rows))
    assert [len(cells) for _, cells in read_rows(path)] == [len(row) for row in rows]
    assert [cells for _, cells in read_rows(path, quoting=False)] == rows


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quoted_cell_may_hold_a_line_break_and_rows_keep_their_lines(file, delimiter):
    path = file('Title\n\nid|text\n1|"two\nlines"\n\n2|plain\n'.replace("|", delimiter))
    assert list(rows_under(path, find_header(path, lambda keys: "text" in keys))) == [
        (4, {"id": "1", "text": "two\nlines"}),
        (7, {"id": "2", "text": "plain"}),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("shift", range(4))
def test_a_character_may_lie_across_two_blocks(file, monkeypatch, encoding, shift):
    monkeypatch.setattr(decoding, "_BLOCK_BYTES", 64)
    text = "A plain line of text." + " " * shift + "\nThey met in 東京 😀😀😀 at the café. 😀\n" * 9
    assert read_text(file(text.encode(encoding))) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\x1a\ufeff"), max_size=12))
def test_valid_utf8_is_never_taken_for_anything_else(file, line):
    text = "plain words " * 100 + f"{line}\n"  # a file that is over 1% control characters counts as binary
    assert read_text(file(text)) == text
    assert read_text(file(f"x{line}\n"), "utf-8") == f"x{line}\n"


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff"), max_size=12))
def test_the_shortest_utf8_is_detected(file, line):
    assert read_text(file(f"x{line}\n")) == f"x{line}\n"


@pytest.mark.parametrize(("encodings", "line"), [(("utf-8", "cp1252"), 20002), (("cp1252", "utf-8"), 1)])
def test_encodings_that_mix_far_apart_are_refused(file, encodings, line):
    first, last = ("café\n".encode(encoding) for encoding in encodings)
    with pytest.raises(InputError, match=f"line {line}: .* mixes encodings"):
        read_text(file(first + b"plain\n" * 20_000 + last))


def test_memory_does_not_grow_with_a_large_file(file, monkeypatch):
    monkeypatch.setattr(lines, "LARGE_BYTES", 1 << 20)
    path = file("It was a café by the river, and it was open.\n" * 100_000)
    next(read_lines(path))  # imports
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_lines(path)) == 100_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_tab_separated_rows_are_not_held_in_memory(tmp_path):
    (tmp_path / "a.tsv").write_text(f'{"word " * 60}\tA 5" nail\n' * 10_000)
    tracemalloc.start()
    count = sum(1 for _ in read_rows(tmp_path / "a.tsv", encoding="utf-8"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 1_000_000
