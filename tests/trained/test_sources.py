"""From a corpus's name to its files: the data folder, a sweep's own paths, and a hub on loopback."""

import json
import re
import shutil

import pytest

from sentlm.data.corpora.corpus_files import choose_files
from sentlm.data.corpora.corpus_spec import CorpusSpec
from sentlm.errors import InputError, MissingInput
from sentlm.stages.corpus_stages import sampled_sentences
from sentlm.stages.inputs.corpora import check_corpora, corpus_input, corpus_sentences, corpus_size
from sentlm.utils.stamps import check_files
from tests.servers import HubHandler, serving
from tests.support import run_stage
from tests.trained import small


@pytest.fixture
def own(tmp_path):
    """A catalogue whose dataset `mine` is this entry."""
    return lambda **spec: small.catalogue_of(tmp_path, tmp_path / "store", datasets={"mine": spec})


def test_built_in_names_find_the_real_files(catalogue, real_data):
    catalogue.data = real_data
    sizes = {
        name: corpus_size(catalogue, corpus_input(catalogue, name, task), 10**6)
        for name, task in {
            "books": "sentences",
            "nli_triples": "triples",
            "stsb": "sts",
            "wikitext2": "structured",
        }.items()
    }
    distinct = len(set((real_data / "books/derived/sentences.txt").read_text().splitlines()))
    assert sizes == {"books": distinct, "nli_triples": 764, "stsb": 1500, "wikitext2": 120}


@pytest.mark.parametrize(
    ("name", "task", "hint"),
    [
        ("bookcorpus", "sentences", "bookcorpus/bookcorpus is not downloaded yet.* Or put BookCorpus"),
        ("nli_for_simcse", "triples", "princeton-nlp/datasets-for-simcse is not downloaded yet"),
        ("books", "sentences", "Put the sentences of any novels"),
    ],
)
def test_what_is_absent_says_how_to_get_it(catalogue, name, task, hint):
    assert re.search(f"{hint}.* at {catalogue.data / name}", corpus_input(catalogue, name, task).missing)


def test_a_corpus_is_known_by_its_content(own, tmp_path):
    for name, text in {"data/mine/b.txt": "b", "data/mine/in/a.txt": "a", "x/1.txt": "b", "x/2.txt": "a"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for stray in ("README.txt", "._1.txt", "cover.png"):
        (tmp_path / "x" / stray).write_text("not data")

    def found(**spec):
        return corpus_input(own(task="sentences", **spec), "mine", "sentences")

    before = found(path="x")
    assert before.identity == found().identity != found(path="x", files="1*").identity
    assert list(corpus_sentences(before.location)) == ["b", "a"]
    (tmp_path / "x/2.txt").write_text("changed")
    assert found(path="x").identity != before.identity
    with pytest.raises(InputError, match="has changed since the sweep was launched"):
        check_files(before.files)


@pytest.mark.parametrize(
    ("task", "name", "content"),
    [
        ("sentences", "a.txt", ""),
        ("sentences", "a.txt", "\ufeff \r\n\r\n"),
        ("sentences", "a.png", "no file of this folder is data"),
        ("triples", "a.csv", "sent0,sent1,hard_neg\n"),
        ("triples", "a.csv", ""),
        ("sts", "a.csv", ""),
        ("structured", "a.md", "# Only a title\n"),
        ("structured", "a.jsonl", "\n"),
    ],
)
def test_an_empty_corpus_is_refused_when_planning(own, tmp_path, task, name, content):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus" / name).write_text(content)
    with pytest.raises(InputError, match=r"datasets\.mine: the corpus is empty"):
        corpus_input(own(task=task, path="corpus"), "mine", task)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"task": "sentences", "colum": "text"}, "Did you mean 'column'"),
        ({"task": "sentences", "path": "a", "hub": "a/b"}, "Keep one"),
        ({"task": "sentences", "hub": "books"}, "owner/name"),
        ({"task": "triples", "layout": "markdown"}, "`layout` is for the task structured"),
        ({"task": "structured", "layout": "wiki"}, "Did you mean 'wikitext'"),
    ],
)
def test_a_bad_entry_is_refused_even_if_unused(own, spec, message):
    with pytest.raises(InputError, match=rf"datasets\.mine.*{message}"):
        check_corpora(own(**spec))


def test_a_test_split_cannot_slip_into_the_pairs_that_choose_a_checkpoint(own, tmp_path):
    (tmp_path / "sts").mkdir()
    for split, scores in {"dev": (1, 2), "test": (3, 3)}.items():
        (tmp_path / f"sts/{split}.csv").write_text("sentence1,sentence2,score\na,b,{}\nc,d,{}".format(*scores))
    assert not corpus_input(own(task="sts", path="sts", files="dev*"), "mine", "sts").missing
    for path, message in [("sts", "several files"), ("sts/test.csv", "all its pairs have one score")]:
        with pytest.raises(InputError, match=message):
            corpus_input(own(task="sts", path=path), "mine", "sts")
    shutil.copytree(tmp_path / "sts", tmp_path / "data" / "stsb")
    with pytest.raises(InputError, match="several files"):
        corpus_input(own(), "stsb", "sts")


def test_the_exported_sample_is_the_one_that_is_trained_on(toy):
    stage = small.decoder(sentences=30).sample()
    folder = run_stage(stage, toy).artifact
    drawn = [line for split in ("train", "dev", "test") for line in (folder / f"{split}.txt").read_text().splitlines()]
    assert list(sampled_sentences(toy, stage)) == drawn and len(set(drawn)) == 30 + 2 * 19


class Hub(HubHandler):
    """The two kinds of request that a download makes, for the one dataset `lab/books`."""

    def do_GET(self):
        parts, commits = self.path.partition("?")[0].split("/", 6)[1:], self.server.commits
        self.server.asked.append(self.path)
        if parts[:5] == ["api", "datasets", "lab", "books", "revision"]:
            commit = list(commits)[-1] if parts[5] == "main" else parts[5]
            listing = {"id": "lab/books", "sha": commit, "siblings": [{"rfilename": each} for each in commits[commit]]}
            body = json.dumps(listing).encode()
        elif parts[:4] == ["datasets", "lab", "books", "resolve"]:
            body = commits[commit := parts[4]][parts[5]].encode()
        else:
            return self.send_error(404)
        return self.reply(body, commit)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub) as server:
        server.commits, server.asked = {}, []
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        yield server


def test_a_hub_dataset_is_fetched_once_and_stays_at_its_commit(own, hub, tmp_path):
    def found(download, name="lab/books"):
        catalogue = own(task="sentences", hub=name)
        catalogue.download = download
        return corpus_input(catalogue, "mine", "sentences")

    hub.commits["a" * 40] = {"README.md": "x", "load.py": "x", "data/train.txt": "one\ntwo", "data/test.txt": "x"}
    assert "not downloaded yet" in found(False).missing and not hub.asked
    first = found(True)
    assert list(corpus_sentences(first.location)) == ["one", "two"]
    assert {path.rpartition("/")[2] for path in hub.asked} == {"main", "train.txt"}

    hub.commits["b" * 40], hub.asked = {"data/train.txt": "new"}, []
    assert found(False).identity == found(True).identity == first.identity and not hub.asked
    (tmp_path / "cache").rename(tmp_path / "purged")
    assert found(True).identity == first.identity
    assert "cannot download lab/other" in found(True, "lab/other").missing


def test_a_hub_dataset_with_several_sets_of_files_asks_for_a_choice():
    names = ["en/train-0.parquet", "en/train-0.jsonl", "en/test-0.parquet", "fr/train-0.parquet"]
    assert choose_files(CorpusSpec(task="sentences", hub="a/b", files="en/train*"), names) == names[:1]
    for some, message in [(names, "several sets of files"), (["load.py"], "no data files .*refs/convert/parquet")]:
        with pytest.raises(MissingInput, match=message):
            choose_files(CorpusSpec(task="sentences", hub="a/b"), some)
