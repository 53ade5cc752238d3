"""Finding, reading, sampling and downloading the official tasks."""

import functools
import http.server
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.errors import InputError
from sentlm.probes import sources
from sentlm.probes.features import examples
from sentlm.probes.sources import OFFICIAL
from sentlm.probes.tasks import ProbeRow, ProbeTask, both_orders
from sentlm.stages.inputs.probe_tasks import load_task, task_input, task_sentences
from tests.servers import serving

SENTEVAL = [(part, label, f"{label} in {part}") for part in ("tr", "va", "te") for label in ("O", "I")]


def load(catalogue, name):
    found = task_input(catalogue, name)
    assert not found.missing, found.missing
    return load_task(found.location)


def write_rst(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("TRAIN", "DEV", "TEST"):
        (folder / f"RST_{split}.pkl").write_bytes(records if isinstance(records, bytes) else pickle.dumps(records, 2))


@pytest.mark.parametrize(
    "folder",
    ["senteval", "senteval/probing", "senteval/data/probing", "SentEval/data/probing", "probing", "data/probing"],
)
def test_senteval_is_found_wherever_its_repository_was_put(catalogue, write, folder):
    write(f"{folder}/bigram_shift.txt", SENTEVAL)
    task = load(catalogue, "senteval/bigram_shift")
    assert task.classes == ("I", "O")
    assert task.splits["dev"] == [ProbeRow.of("O", "O in va"), ProbeRow.of("I", "I in va")]


@pytest.mark.parametrize("root", ["discoeval", "discoeval/data", "DiscoEval/data", "data", "."])
def test_discoeval_is_found_wherever_its_repository_was_put(catalogue, write_splits, root):
    write_splits(f"{root}/SSP/abs", lambda n: (n % 2, f"row {n}"))
    assert load(catalogue, "discoeval/SSP/abs").splits["test"][3] == ProbeRow.of(1, "row 3")


def test_official_files_come_before_derived_ones(catalogue, write):
    write("senteval/derived/probing/tree_depth.txt", SENTEVAL)
    official = write("senteval/probing/tree_depth.txt", SENTEVAL)
    assert task_input(catalogue, "senteval/tree_depth").location["files"] == {"all": str(official)}


def test_quotes_are_text_and_the_last_field_is_the_sentence(catalogue, write):
    rows = [("tr", "O", '" Stop , he said'), ("tr", "I", "extra", '"a  b"'), ("tr", "I", 'no \u2028 end "')]
    write("senteval/bigram_shift.txt", [*rows, *SENTEVAL])
    train = load(catalogue, "senteval/bigram_shift").splits["train"]
    assert [row.parts[0][0] for row in train] == ['" Stop , he said', '"a b"', 'no end "', "O in tr", "I in tr"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (("tr", "no sentence"), "line 3: found 2 tab-separated fields, expected 3"),
        (("train", "O", "text"), "line 3: the first field is 'train'"),
        (("te", "X", "text"), "line 3: no `tr` row has the label 'X'"),
        (("tr", "o", "text"), "line 3: the label 'o' is 'O' elsewhere"),
    ],
)
def test_a_bad_senteval_line_is_named(catalogue, write, line, message):
    path = write("senteval/odd_man_out.txt", [*SENTEVAL[:2], line, *SENTEVAL[2:]])
    with pytest.raises(InputError, match=f"{path}, {message}"):
        task_input(catalogue, "senteval/odd_man_out")


def test_a_column_after_the_sentence_is_not_taken_for_it(catalogue, write):
    write("senteval/odd_man_out.txt", [(*row, number) for number, row in enumerate(SENTEVAL)])
    with pytest.raises(InputError, match="Make the sentence the last field"):
        task_input(catalogue, "senteval/odd_man_out")


def test_a_senteval_file_that_was_cut_short_is_refused(catalogue, write):
    write("senteval/odd_man_out.txt", SENTEVAL[:4])
    with pytest.raises(InputError, match=r"odd_man_out\.txt has no test rows"):
        task_input(catalogue, "senteval/odd_man_out")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ((0, *"abcd"), "found 5 tab-separated fields, expected 6: a label and 5 sentences"),
        ((0, *"abcdef"), "found 7 tab-separated fields"),
        ((5, *"abcde"), "the label is '5'. It must be a number from 0 to 4"),
    ],
)
def test_a_bad_discoeval_line_is_named(catalogue, write, write_splits, line, message):
    write_splits("discoeval/SP/wiki", lambda n: (n % 5, *"abcde"))
    path = write("discoeval/SP/wiki/valid.txt", [(1, *"abcde"), line])
    with pytest.raises(InputError, match=f"{path}, line 2: {message}"):
        task_input(catalogue, "discoeval/SP/wiki")


def test_pdtb_takes_its_classes_from_the_label_set(catalogue, write, write_splits):
    write_splits("discoeval/PDTB/Implicit", lambda n: (n % 3, f"left {n}", f"right {n}"))
    assert "labelset.txt" in task_input(replace(catalogue), "discoeval/PDTB/Implicit").missing
    write("discoeval/PDTB/Implicit/labelset.txt", [(f"Relation.{n}",) for n in range(11)])
    task = load(catalogue, "discoeval/PDTB/Implicit")
    assert task.classes == tuple(map(str, range(11)))
    assert task.splits["train"][4] == ProbeRow.of(1, "left 4", "right 4")


def test_rst_classes_are_sorted_and_a_side_is_the_mean_of_its_units(catalogue):
    write_rst(catalogue.data / "discoeval/RST", [("SN-Cause", ["1", "5"], ["7"]), ("NN-List", ["2"], ["1", "2", "9"])])
    task = load(catalogue, "discoeval/RST")
    x, y = examples(task, "train", lambda units: np.array([[float(unit)] for unit in units]), 0)
    assert task.classes == ("NN-List", "SN-Cause")
    assert (x.tolist(), y.tolist()) == ([[3, 7, 21, 4], [2, 4, 8, 2]], [1, 0])


def test_an_rst_pickle_runs_no_code(catalogue, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_rst(catalogue.data / "discoeval/RST", [("NN-List", ["a"], [MakesFolder()])])
    with pytest.raises(InputError, match=r"RST_TRAIN\.pkl is not a pickle of plain data: it refers to \w+\.mkdir"):
        task_input(catalogue, "discoeval/RST")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a pickle"),
        (pickle.dumps([("a", ["b"], ["c"])], 2)[:-4], "not a pickle"),
        ({"a": 1}, "holds a dict"),
        ([("a", ["b"], ["c"]), ("a", [], ["c"])], "record 2"),
        ([("a", "b", ["c"])], "record 1"),
        ([("a", *[["b"] * 100_000] * 2)] * 1000, "more than 2,000,000 units"),
    ],
)
def test_a_damaged_rst_file_is_refused(catalogue, content, message):
    write_rst(catalogue.data / "discoeval/RST", content)
    with pytest.raises(InputError, match=message):
        task_input(catalogue, "discoeval/RST")


@pytest.mark.parametrize(
    ("name", "line", "expected"),
    [
        ("SP/arxiv", lambda n: (n % 2, 9, 1, 2, 4, 8), {0: [9, 8, 7, 5, 1], 1: [9, 8, 7, 5, 1]}),
        ("BSO/arxiv", lambda n: (7, 2), {1: [7, 2, 5], 0: [2, 7, -5]}),
        ("DC/wiki", lambda n: (n % 2, 1, 2, 3, 4, 5, n % 2), {0: [1, 2, 3, 4, 5, 0], 1: [1, 2, 3, 4, 5, 1]}),
        ("SSP/abs", lambda n: (n % 2, n % 2 + 3), {0: [3], 1: [4]}),
    ],
)
def test_each_group_has_its_official_features(catalogue, write_splits, name, line, expected):
    write_splits(f"discoeval/{name}", line, count=6)
    x, y = examples(load(catalogue, f"discoeval/{name}"), "test", lambda some: np.array(some, float)[:, None], 1111)
    assert len(y) == (12 if "BSO" in name else 6) == 2 * y.sum()
    assert x.tolist() == [expected[label] for label in y]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("senteval/bigram_shfit", "Did you mean 'senteval/bigram_shift'"),
        ("discoeval/DC", "Name them one by one: discoeval/DC/chat, discoeval/DC/wiki"),
        ("corpus/BSOO/nips", "Did you mean 'BSO'"),
        ("corpus/BSO", "corpus/BSO/<dataset>"),
        ("corpus/BSO/nipps", "Did you mean 'nips'"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_one(catalogue, name, message):
    with pytest.raises(InputError, match=message):
        task_input(catalogue, name)


def test_a_missing_task_names_its_file_and_where_to_get_it(catalogue):
    found = {name: task_input(catalogue, name) for name in OFFICIAL}
    assert str(catalogue.data / "senteval/probing/tree_depth.txt") in found["senteval/tree_depth"].missing
    assert "github.com/facebookresearch/SentEval" in found["senteval/tree_depth"].missing
    assert f"{catalogue.data}/discoeval/RST/RST_TRAIN.pkl, RST_DEV.pkl" in found["discoeval/RST"].missing
    assert "LDC" in found["discoeval/RST"].missing
    assert len({str(each.identity) for each in found.values()}) == 22 + 16


def test_identity_is_content_and_protocol_but_not_place(catalogue, write_splits, write):
    for folder in ("SP/wiki", "SP/arxiv", "SP/rocstory"):
        write_splits(f"discoeval/{folder}", lambda n, other="roc" in folder: (n % 5, *"abcd", other))
    for stem in ("word_content", "sentence_length"):
        write(f"senteval/{stem}.txt", SENTEVAL)

    def identity(name):
        return task_input(catalogue, name).identity

    assert identity("discoeval/SP/wiki") == identity("discoeval/SP/arxiv") != identity("discoeval/SP/rocstory")
    assert identity("discoeval/SP/wiki") != identity("discoeval/SP/wiki@20") != identity("discoeval/SP/wiki@30")
    assert identity("senteval/word_content") != identity("senteval/sentence_length")


def test_a_sample_is_all_that_is_embedded_and_never_changes(catalogue, write_splits):
    write_splits("discoeval/SSP/abs", lambda n: (n % 2, str(n)), count=1000)
    location = task_input(catalogue, "discoeval/SSP/abs@3").location
    assert list(task_sentences(location)) == ["101", "913", "978", "258", "645", "833", "544", "923", "995"]


@given(pairs=st.integers(1, 60), limit=st.integers(2, 50))
def test_samples_keep_pairs_whole_and_nest(pairs, limit):
    rows = [row for n in range(pairs) for row in both_orders(f"a{n}", f"b{n}")]
    task = ProbeTask(OFFICIAL["discoeval/BSO/wiki"], {"train": rows}, ("0", "1"))
    small, large = (task.sample(size).splits["train"] for size in (limit, limit + 7))
    assert len(small) == 2 * min(pairs, limit // 2)
    assert all(true.parts == false.parts[::-1] for true, false in zip(small[::2], small[1::2], strict=True))
    assert set(small) <= set(large) <= set(rows)


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A server on loopback in place of GitHub. It serves <data>/served, and lists the paths asked of it."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "data" / "served")
    with serving(handler) as server:
        monkeypatch.setattr(sources, "RAW_HOST", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield asked


def served(suite):
    return f"served/{sources.REPOSITORIES[suite]}/{sources.COMMITS[suite]}/data"


def test_public_tasks_are_downloaded_once_and_only_when_allowed(catalogue, write, write_splits, host):
    write(f"{served('senteval')}/probing/obj_number.txt", SENTEVAL)
    write_splits(f"{served('discoeval')}/BSO/wiki", lambda n: (f"first {n}", "second"))
    names = ["senteval/obj_number", "discoeval/BSO/wiki"]
    assert all(task_input(catalogue, name).missing for name in names)
    assert host == []
    for _ in range(2):
        online = replace(catalogue, download=True)
        assert [len(load(online, name).splits["test"]) for name in names] == [2, 80]
    assert len(host) == 4
    assert (catalogue.data / "senteval/probing/obj_number.txt").is_file()


def test_licensed_tasks_and_folders_that_have_some_files_are_not_downloaded(catalogue, write, host):
    write("discoeval/SSP/abs/train.txt", [(0, "mine")])
    for name in ("discoeval/RST", "discoeval/PDTB/Explicit", "discoeval/SSP/abs"):
        assert task_input(replace(catalogue, download=True), name).missing
    assert host == []


def test_a_failed_download_leaves_nothing_and_is_not_tried_for_ever(catalogue, write, host):
    write(f"{served('discoeval')}/DC/chat/train.txt", [(0, *"abcdef")])
    catalogue.download = True
    assert "valid.txt: HTTP Error 404" in task_input(catalogue, "discoeval/DC/chat").missing
    assert list((catalogue.data / "discoeval/DC").iterdir()) == []
    assert all(task_input(catalogue, name).missing for name in OFFICIAL)
    assert len(host) == 4


def test_the_real_files_have_the_rows_that_their_authors_count(catalogue, real_data):
    catalogue.data = real_data
    counts = {
        "discoeval/SP/rocstory": [10000, 4000, 4000],
        "discoeval/BSO/rocstory": [20000, 8000, 8000],
        "discoeval/DC/chat": [5816, 1834, 2418],
        "discoeval/SSP/abs": [10000, 4000, 4000],
    }
    assert {name: [len(rows) for rows in load(catalogue, name).splits.values()] for name in counts} == counts
    for name in (name for name in OFFICIAL if name.startswith("senteval")):
        location = task_input(catalogue, name).location
        with open(location["files"]["all"], "rb") as lines:
            assert sum(map(len, load_task(location).splits.values())) == sum(1 for _ in lines)
