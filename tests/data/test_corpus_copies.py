"""What is held out of a corpus, or of a task that is built from documents, has no copy among what is trained on."""

import itertools
from types import SimpleNamespace

import pytest

from sentlm.data.corpora.structured_index import StructureIndex
from sentlm.errors import InputError
from sentlm.stages.corpus_stages import CorpusIndex, CorpusSample
from sentlm.stages.inputs.corpora import corpus_input
from sentlm.stages.inputs.declarations import check_catalogue
from sentlm.stages.inputs.probe_tasks import load_task, task_input
from tests.data.samples import catalogue_of, jsonl, write


def story(number):
    return [f"On day {number} we saw {'very ' * at}few birds." for at in range(6)]


def articles(numbers):
    return jsonl({"title": f"Title {at}", "paragraphs": [story(number)]} for at, number in enumerate(numbers))


def days(task):
    """For each split, the stories that its rows are taken from."""
    return [{int(part[0].split()[2]) for row in rows for part in row.parts} for rows in task.splits.values()]


def share_nothing(splits):
    return all(splits) and not any(set(one) & set(other) for one, other in itertools.combinations(splits, 2))


def write_pairs(folder, **splits):
    for split, numbers in splits.items():
        rows = ({"premise": " ".join(story(n)), "hypothesis": f"It is {split}.", "label": "ab"[n % 2]} for n in numbers)
        write(folder / "mine", {f"{split}.jsonl": jsonl(rows)})


@pytest.mark.parametrize("kind", ["SP", "BSO", "DC"])
def test_a_premise_that_splits_share_stays_in_the_last_of_them(tmp_path, kind):
    def resolve(**spec):
        return task_input(catalogue_of(tmp_path, mine={"task": "nli", "path": "mine", **spec}), f"corpus/{kind}/mine")

    write_pairs(tmp_path, train=[0, 1, 2, 5], dev=[2, 3, 4], test=[4, 5, 6])
    assert days(load_task(resolve().location)) == [{0, 1}, {2, 3}, {4, 5, 6}]
    assert days(load_task(resolve(as_published=True).location)) == [{0, 1, 2, 5}, {2, 3, 4}, {4, 5, 6}]
    assert resolve().identity != resolve(as_published=True).identity
    write_pairs(tmp_path, train=[0, 1], dev=[2, 3])
    assert resolve().identity == resolve(as_published=True).identity


def test_a_repeated_article_is_in_one_split_of_a_task(tmp_path):
    write(tmp_path, {"a.jsonl": articles([*range(40), *range(40)])})
    catalogue = catalogue_of(tmp_path, mine={"task": "structured", "path": "a.jsonl"})
    splits = days(load_task(task_input(catalogue, "corpus/BSO/mine").location))
    assert share_nothing(splits)
    assert set().union(*splits) == set(range(40))


def test_a_sentence_in_another_case_is_in_one_split_of_a_task(tmp_path):
    lines = "".join(f"{sentence}\n" for number in range(30) for sentence in story(number))
    write(tmp_path, {"a.txt": lines + lines.upper()})
    catalogue = catalogue_of(tmp_path, mine={"task": "sentences", "path": "a.txt"})
    task = load_task(task_input(catalogue, "corpus/sentence_length/mine").location)
    assert share_nothing([{row.parts[0][0].lower() for row in rows} for rows in task.splits.values()])


LINES = "".join(f"It was day {number}.\n" for number in range(50))
TOKENISED = LINES.lower().replace(".", " .")


def sample_of(tmp_path, text, held_out=10, **spec):
    """The numbers in each split of a sample, and whether the corpus's own identity is the sample's."""
    write(tmp_path, {"a.txt": text})
    catalogue = catalogue_of(tmp_path, mine={"task": "sentences", "path": "a.txt", **spec})
    stage = CorpusSample(dataset="mine", sentences=1000, held_out=held_out, sample_seed=0)
    corpus = stage.needs(catalogue)["dataset"]
    splits = [[int(line.split()[3].rstrip(".")) for line in lines] for lines in stage.draw(corpus.location)[0].values()]
    return splits, corpus.identity == corpus_input(catalogue, "mine", "sentences").identity


def test_the_decoder_trains_on_no_copy_of_a_held_out_sentence(tmp_path):
    splits, same_id = sample_of(tmp_path, LINES + TOKENISED)
    assert share_nothing(splits)
    assert ([len(split) for split in splits], same_id) == ([60, 10, 10], False)


def test_a_sample_keeps_its_id_if_sentences_repeat_only_exactly_or_it_is_as_published(tmp_path):
    splits, same_id = sample_of(tmp_path, LINES + LINES)
    assert share_nothing(splits)
    assert same_id
    splits, same_id = sample_of(tmp_path, LINES + TOKENISED, as_published=True)
    assert not share_nothing(splits)
    assert same_id


def test_copies_do_not_count_towards_the_size_of_a_corpus(tmp_path):
    with pytest.raises(InputError, match="has 50 different sentences"):
        sample_of(tmp_path, LINES + TOKENISED, held_out=25)


def index_of(tmp_path, numbers, unit):
    """The stories of train and dev, the counts, and whether the corpus's own identity is the index's."""
    write(tmp_path, {"a.jsonl": articles(numbers)})
    catalogue = catalogue_of(tmp_path, mine={"task": "structured", "path": "a.jsonl"})
    stage = CorpusIndex(dataset="mine", documents=None, held_out=4, held_out_unit=unit, vocabulary=99, sample_seed=0)
    corpus = stage.needs(catalogue)["dataset"]
    counts = stage.run(SimpleNamespace(inputs={"dataset": corpus.location}, artifact=tmp_path / "index"))
    index = StructureIndex(tmp_path / "index")
    train, dev = ([numbers[row // 6] for row in rows[::6]] for rows in (index.train, index.dev))
    assert {word for word in index.vocabulary if word.isdecimal()} >= set(map(str, train))
    return train, dev, counts, corpus.identity == corpus_input(catalogue, "mine", "structured").identity


@pytest.mark.parametrize("unit", ["documents", "paragraphs"])
def test_the_discourse_encoder_trains_on_no_copy_of_what_is_held_out(tmp_path, unit):
    numbers = [*range(100, 110)] * 2
    train, dev, counts, same_id = index_of(tmp_path, numbers, unit)
    assert train == [number for number in numbers if number not in dev]
    assert (counts["train"], counts["dev"], same_id) == (6 * len(train), 24, False)
    assert not set(map(str, dev)) & set(StructureIndex(tmp_path / "index").vocabulary)


def test_an_index_without_copies_keeps_its_id(tmp_path):
    train, dev, _, same_id = index_of(tmp_path, range(10), "documents")
    assert (len(train), len(dev), same_id) == (6, 4, True)


def test_a_corpus_of_one_repeated_document_is_refused(tmp_path):
    with pytest.raises(InputError, match="copies of those that are held out"):
        index_of(tmp_path, [1] * 9, "documents")


def test_a_built_in_corpus_can_be_taken_as_published(tmp_path):
    catalogue = catalogue_of(tmp_path, books={"as_published": True})
    write(catalogue.data / "books", {"sentences.txt": LINES + TOKENISED})
    check_catalogue(catalogue)
    corpus = CorpusSample(dataset="books", sentences=9, held_out=2, sample_seed=0).needs(catalogue)["dataset"]
    assert corpus.identity == corpus_input(catalogue_of(tmp_path), "books", "sentences").identity
