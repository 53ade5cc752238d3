"""A probe's test predictions, the examples beside them, and probes on a dataset's own labels."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import f1_score

from sentlm.errors import InputError
from sentlm.predictions import Predictions
from sentlm.stages.inputs.datasets import dataset_input
from sentlm.stages.inputs.held_out import held_out_examples
from sentlm.stages.inputs.probe_tasks import load_task, task_input
from sentlm.stages.probe import Probe
from sentlm.sweep.catalogue import Declaration
from sentlm.sweep.stage import Context
from tests.data import samples
from tests.support import run_stage

ANIMALS = ("cat", "dog", "dog")


def run(probe, catalogue):
    """The metrics, the predictions, and their texts and classes."""
    needs = probe.needs(catalogue)
    inputs, upstream = {"task": needs["task"].location}, {"vectors": run_stage(needs["vectors"], catalogue)}
    unused = catalogue.data / "unused"
    context = Context(id="run", artifact=unused, checkpoints=unused, inputs=inputs, upstream=upstream)
    return probe.run(context), Predictions.decode(context.predictions), *held_out_examples(inputs)


def test_predictions_stand_in_the_order_of_the_file_although_training_sorts_it(catalogue, tiny, write):
    rows = [(ANIMALS[n % 3], " ".join([ANIMALS[n % 3]] * (3 + n % 7))) for n in range(300)]
    rows[5] = ("cat", "dog dog dog")
    write("senteval/past_present.txt", [(part, *row) for part in ("tr", "va", "te") for row in rows])
    metrics, kept, texts, classes = run(Probe(encoder=tiny, task="senteval/past_present"), catalogue)
    assert [(classes[label], text) for label, text in zip(kept.labels, texts, strict=True)] == rows
    assert np.flatnonzero(kept.predicted != kept.labels).tolist() == [5]
    assert metrics["test_accuracy"] == round(kept.score("test_accuracy"), 2)
    assert metrics["test_macro_f1"] == pytest.approx(100 * f1_score(kept.labels, kept.predicted, average="macro"))
    assert metrics["majority_accuracy"] == pytest.approx(100 * 199 / 300)


def test_a_pair_and_its_reverse_are_one_document_whatever_the_seed(catalogue, tiny, write_splits, sentence):
    write_splits(
        "discoeval/BSO/wiki", lambda n: (f"cat cat cat {sentence(1)}", f"dog dog dog {sentence(1)}"), count=150
    )
    for seed in (1, 2):
        metrics, kept, texts, _ = run(Probe(encoder=tiny, task="discoeval/BSO/wiki", seed=seed), catalogue)
        assert kept.lengths.tolist() == [2] * 150
        assert kept.labels.tolist() == [int(text.startswith("cat")) for text in texts]
        assert round(kept.score("test_accuracy"), 2) == metrics["test_accuracy"] > 90


def test_a_probe_learns_the_labels_of_a_table(catalogue, tiny, write, sentence):
    rows = [(f"{ANIMALS[n % 3]} " * 4 + sentence(2), ANIMALS[n % 3].title()) for n in range(900)]
    path = write("pets.tsv", [("text", "label"), *rows])
    catalogue.datasets = {"pets": Declaration({"task": "classification", "path": str(path)}, path.parent, "here")}
    metrics, kept, texts, classes = run(Probe(encoder=tiny, task="corpus/labels/pets"), catalogue)
    assert [classes[label] for label in kept.labels] == [text.split()[0] for text in texts]
    assert metrics["test_accuracy"] > 90 > metrics["majority_accuracy"]


STORY = samples.STORIES[0]


@pytest.mark.parametrize(
    ("layout", "first", "count"),
    [
        ("csabstruct", STORY[0], 12),
        ("anli hub", f"{STORY[0]} {STORY[1]} ||| {STORY[2]}", 4),
        ("reviews csv", " ".join(STORY), 4),
        ("eos", STORY[0], 12),
    ],
    ids=["labelling", "nli", "classification", "ordering"],
)
def test_a_dataset_and_the_probe_on_its_labels_have_the_same_examples(tmp_path, layout, first, count):
    _, task, ending, content = samples.FILES[layout]
    dataset = samples.load_file(tmp_path, task, ending, content)
    catalogue = samples.catalogue_of(tmp_path, mine={"task": task, "path": "mine", "as_published": True})
    texts, classes = held_out_examples({"dataset": dataset_input(catalogue, "mine").location})
    assert (texts[0], len(texts), classes) == (first, count, dataset.classes)
    if task == "ordering":
        with pytest.raises(InputError, match="needs labels, and mine has none"):
            task_input(catalogue, "corpus/labels/mine")
        return
    location = task_input(catalogue, "corpus/labels/mine").location
    assert held_out_examples({"task": location}) == (texts, classes)
    expected = Counter(label for _, labels in samples.EXPECTED[task] for label in labels)
    assert Counter(row.label for row in load_task(location).splits["test"]) == expected


def test_other_inputs_have_no_examples():
    assert held_out_examples({"task": {"hub": "folder"}, "dataset": {"paths": []}}) is None
