from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from transformers import AutoModel, AutoTokenizer

from sentlm.encoders.vectors import Vectors
from sentlm.errors import InputError
from sentlm.probes.from_documents import FROM_CORPUS
from sentlm.probes.sources import OFFICIAL
from sentlm.stages.embed import Embed
from sentlm.stages.inputs.probe_tasks import load_task, task_input
from sentlm.stages.probe import Probe
from sentlm.sweep.catalogue import Declaration
from sentlm.utils.stamps import check_files
from tests.probes.test_tasks import write_rst
from tests.support import run_stage


@pytest.fixture
def ssp(write_splits, sentence):
    """A task that any encoder can solve: the label is in the words."""
    write_splits("discoeval/SSP/abs", lambda n: (n % 2, f"{('cat cat', 'dog dog')[n % 2]} {sentence(3)}"), count=600)
    return "discoeval/SSP/abs"


def test_a_probe_learns_what_the_vectors_hold_and_says_how(catalogue, tiny, ssp):
    run = run_stage(Probe(encoder=tiny, task=ssp), catalogue)
    assert run.metrics["test_accuracy"] > 90
    assert run.metrics["random_accuracy"] == 50
    assert run.details["strengths"][0]["dev_accuracy"] == run.metrics["dev_accuracy"]
    expected = {"suite": "discoeval", "group": "SSP", "l2": 1e-9, "rows": {"train": 600, "dev": 600, "test": 600}}
    assert expected.items() <= run.details.items()


def test_a_score_on_files_under_derived_is_marked_as_a_samples(catalogue, tiny, write_splits, sentence):
    def remarks():
        details = run_stage(Probe(encoder=tiny, task="discoeval/SSP/abs"), replace(catalogue)).details
        return [caveat.says for caveat in Probe.reporting.caveats if caveat.applies(details.get(caveat.detail))]

    write_splits("discoeval/derived/SSP/abs", lambda n: (n % 2, sentence()))
    assert remarks() == ["Probes ran on samples of their tasks, so they do not compare with published scores."]
    write_splits("discoeval/SSP/abs", lambda n: (n % 2, sentence()))
    assert remarks() == []


def test_a_limit_shrinks_what_is_embedded_and_the_seed_does_not_change_it(catalogue, tiny, ssp):
    probes = [Probe(encoder=tiny, task=ssp, limit=20, seed=seed) for seed in (0, 1)]
    one, other = (probe.needs(catalogue)["vectors"] for probe in probes)
    assert one == other
    assert 20 < run_stage(one, catalogue).metrics["sentences"] <= 60
    assert run_stage(probes[0], catalogue).details["rows"] == {"train": 20, "dev": 20, "test": 20}


def test_discoevals_vector_is_cls_averaged_over_all_hidden_states(catalogue, tiny, ssp):
    needs = Probe(encoder=tiny, layer="mean", pooling="cls_before_pooler", task=ssp, limit=10).needs(catalogue)
    vectors = Vectors(run_stage(needs["vectors"], catalogue).artifact)
    model, tokenizer = AutoModel.from_pretrained(tiny), AutoTokenizer.from_pretrained(tiny)
    for sentence in load_task(needs["task"].location).sentences():
        with torch.no_grad():
            states = model(**tokenizer(sentence, return_tensors="pt"), output_hidden_states=True).hidden_states
        assert len(states) == model.config.num_hidden_layers + 1
        expected = torch.stack(states)[:, 0, 0].mean(dim=0).numpy()
        np.testing.assert_allclose(vectors.array[vectors.rows([sentence])[0]], expected, atol=1e-5)


def test_the_order_of_tasks_changes_no_score(catalogue, tiny, ssp, write, write_splits, sentence):
    """In the official DiscoEval, a task that follows DC gets its 2000 hidden units, and RST's class ids vary."""
    write_splits("discoeval/DC/chat", lambda n: (n % 2, *(sentence() for _ in range(6))), count=10)
    write_splits("discoeval/BSO/wiki", lambda n: (sentence(), sentence()))
    write_splits("discoeval/PDTB/Explicit", lambda n: (n % 3, sentence(), sentence()))
    write("discoeval/PDTB/Explicit/labelset.txt", ["a", "b", "c", "d"])
    write_rst(catalogue.data / "discoeval/RST", [(f"NS-{n % 7}", [sentence()], [sentence()] * 2) for n in range(50)])
    write("senteval/tree_depth.txt", [(part, n % 3, sentence()) for part in ("tr", "va", "te") for n in range(60)])
    tasks = ["DC/chat", "BSO/wiki", "PDTB/Explicit", "RST"]
    probes = [Probe(encoder=tiny, task=task) for task in (*(f"discoeval/{t}" for t in tasks), "senteval/tree_depth")]
    forward, backward = ({p.task: run_stage(p, replace(catalogue)) for p in order} for order in (probes, probes[::-1]))
    for task, run in forward.items():
        assert (run.metrics, run.details) == (backward[task].metrics, backward[task].details)
    assert [run.details["hidden"] for run in forward.values()] == [2000, 0, 0, 0, 0]
    assert [len(run.details["strengths"]) for run in forward.values()] == [1, 4, 1, 1, 4]
    assert [run.details["classes"] for run in forward.values()] == [2, 2, 4, 7, 3]


def test_the_mlp_is_an_option_for_all_but_word_content():
    probe = Probe(encoder="bert", task="any", hidden=50, dropout=0.1)
    linear = [name for name, kind in OFFICIAL.items() if probe.protocol(kind).hidden != 50]
    assert linear == ["senteval/word_content"]
    assert probe.protocol(OFFICIAL["senteval/tree_depth"]).dropout == 0.1
    assert Probe(encoder="bert", task="any", hidden=0).protocol(OFFICIAL["discoeval/DC/wiki"]).hidden == 0


@pytest.mark.parametrize("wrong", [{"limit": 3}, {"limit": 0.5}, {"hidden": -1}, {"dropout": 1}, {"seed": -1}])
def test_parameters_out_of_range_are_refused(wrong):
    with pytest.raises(ValidationError):
        Probe(encoder="bert", task="senteval/tree_depth", **wrong)


def test_a_file_that_changed_after_the_plan_gives_no_score(catalogue, write, ssp):
    whole, sample = task_input(catalogue, ssp), task_input(catalogue, f"{ssp}@5")
    write("discoeval/SSP/abs/test.txt", [(0, "other"), (1, "rows")])
    for task in (whole, sample):
        with pytest.raises(InputError, match=r"test\.txt has changed since the sweep was launched"):
            check_files(task.files)


@pytest.fixture
def corpus(catalogue, write, sentence):
    openings = ["first", "second", "third", "then", "next", "finally"]
    documents = [[" <eos> ".join(f"{word} {word} {sentence(2 + n % 7)}" for word in openings)] for n in range(150)]
    write("mine.txt", documents)
    catalogue.datasets = {"mine": Declaration({"task": "ordering", "path": "mine.txt"}, catalogue.data, "mine")}


@pytest.mark.usefixtures("corpus")
@pytest.mark.parametrize("kind", FROM_CORPUS)
def test_each_corpus_task_runs_and_shares_the_datasets_vectors_if_it_can(catalogue, tiny, kind):
    probe = Probe(encoder=tiny, task=f"corpus/{kind}/mine", hidden=0)
    assert (probe.needs(catalogue)["vectors"] == Embed(encoder=tiny, dataset="mine")) == (kind != "bigram_shift")
    run = run_stage(probe, catalogue)
    assert (run.details["suite"], run.details["group"]) == ("corpus", kind)
    if kind in ("SP", "BSO"):  # the openings give the order away
        assert run.metrics["test_accuracy"] > run.metrics["random_accuracy"] + 10


def test_a_corpus_task_is_missing_while_its_dataset_is(catalogue):
    assert "nips" in task_input(catalogue, "corpus/BSO/nips@50").missing


def test_a_file_of_sentences_gives_the_tasks_that_need_no_documents(catalogue, tiny, write, sentence):
    write("lines.txt", [[sentence(5 + n % 12)] for n in range(300)])
    catalogue.datasets = {"lines": Declaration({"task": "sentences", "path": "lines.txt"}, catalogue.data, "lines")}
    run = run_stage(Probe(encoder=tiny, task="corpus/sentence_length/lines"), catalogue)
    assert run.details["rows"] == {"train": 240, "dev": 30, "test": 30}
    with pytest.raises(InputError, match="needs documents"):
        task_input(catalogue, "corpus/BSO/lines")


def test_articles_are_split_whole_and_passages_stay_inside_a_paragraph(catalogue, write):
    for n in range(10):
        paragraphs = [[f"Article{n} {part} begins here. Article{n} {part} ends there.\n"] for part in ("one", "two")]
        write(f"wiki/{n}.md", [[f"# Title {n}\n"], *paragraphs])
    catalogue.datasets = {"wiki": Declaration({"task": "structured", "path": "wiki"}, catalogue.data, "wiki")}
    splits = load_task(task_input(catalogue, "corpus/BSO/wiki").location).splits
    assert all(row.parts[0][0].split()[:2] == row.parts[1][0].split()[:2] for rows in splits.values() for row in rows)
    articles = [{row.parts[0][0].split()[0] for row in rows} for rows in splits.values()]
    assert ([len(each) for each in articles], len(set().union(*articles))) == ([8, 1, 1], 10)
