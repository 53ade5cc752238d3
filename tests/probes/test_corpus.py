"""Tasks built from a corpus. Each sentence says where it comes from, so every label can be checked."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentlm.data.records import SPLITS
from sentlm.errors import InputError
from sentlm.probes.from_documents import FROM_CORPUS, build

sizes = st.lists(st.integers(1, 9), max_size=6).map(lambda more: [6, 7, *more])


def corpus(sizes):
    return {
        split: [
            [f"{split} {number} {at} end{' more' * at} ." for at in range(size)] for number, size in enumerate(sizes)
        ]
        for split in SPLITS
    }


def origins(row):
    """The document and the place of each of a row's sentences."""
    return [tuple(map(int, part[0].split()[1:3])) for part in row.parts]


def in_a_row(places):
    document, start = places[0]
    return places == [(document, start + step) for step in range(len(places))]


@given(sizes)
def test_sp_labels_say_where_the_first_sentence_belongs(sizes):
    rows = build("SP", corpus(sizes)).splits["dev"]
    for row in rows:
        first, *rest = origins(row)
        rest.insert(int(row.label), first)
        assert in_a_row(rest)
    assert Counter(row.label for row in rows) == dict.fromkeys("01234", sum(max(0, size - 4) for size in sizes))


@given(sizes)
def test_bso_has_each_pair_of_neighbours_in_both_orders(sizes):
    rows = build("BSO", corpus(sizes)).splits["train"]
    assert all(in_a_row(origins(row)[:: 1 if row.label == "1" else -1]) for row in rows)
    assert len(set(rows)) == 2 * sum(size - 1 for size in sizes)


@given(sizes)
def test_dc_replaces_one_inner_sentence_with_another_documents(sizes):
    rows = build("DC", corpus(sizes)).splits["test"]
    for broken, whole in zip(rows[::2], rows[1::2], strict=True):
        assert (broken.label, whole.label, in_a_row(origins(whole))) == ("0", "1", True)
        (at,) = (at for at in range(6) if broken.parts[at] != whole.parts[at])
        assert 0 < at < 5
        assert origins(broken)[at][0] != origins(whole)[at][0]


@given(sizes)
def test_bigram_shift_swaps_two_neighbours_in_half_of_the_sentences(sizes):
    source = corpus(sizes)
    originals = [sentence.split() for document in source["train"] for sentence in document]
    rows = build("bigram_shift", source).splits["train"]
    for row, original in zip(rows, originals, strict=True):
        words = row.parts[0][0].split()
        moved = [at for at, word in enumerate(words) if word != original[at]]
        assert sorted(words) == sorted(original)
        assert moved == ([] if row.label == "O" else [moved[0], moved[0] + 1])
        assert not {0, len(words) - 1} & set(moved)
    assert sum(row.label == "I" for row in rows) == len(rows) // 2


def test_length_classes_are_sixths_of_the_training_sentences():
    source = corpus([12, 12]) | {"test": [["short", "long " * 99]]}
    task = build("sentence_length", source)
    assert [row.label for row in task.splits["train"]] == list("001122334455" * 2)
    assert [row.label for row in task.splits["test"]] == ["0", "5"]


@pytest.mark.parametrize("kind", FROM_CORPUS)
def test_no_text_crosses_from_one_split_to_another_and_building_repeats(kind):
    task = build(kind, corpus([8, 7, 6]))
    assert all(part[0].startswith(split) for split, rows in task.splits.items() for row in rows for part in row.parts)
    assert task == build(kind, corpus([8, 7, 6]))


def test_a_sentence_that_was_trained_on_is_not_tested():
    source = corpus([8, 8])
    source["test"].append(source["train"][0])
    assert all(row.parts[0][0].startswith("test") for row in build("sentence_length", source).splits["test"])


def test_a_passage_that_repeats_a_sentence_has_no_true_order():
    source = corpus([2]) | {"dev": [["same", "same", "other"]]}
    assert [row.parts for row in build("BSO", source).splits["dev"]] == [
        (("same",), ("other",)),
        (("other",), ("same",)),
    ]


def test_a_large_corpus_gives_a_task_of_the_official_size():
    assert [len(rows) for rows in build("SP", corpus([9] * 450)).splits.values()] == [10000, 4000, 4000]


@pytest.mark.parametrize(
    ("kind", "sizes", "message"), [("SP", [4, 4], "5 different sentences"), ("DC", [9], "and another document")]
)
def test_a_corpus_that_is_too_small_is_refused(kind, sizes, message):
    with pytest.raises(InputError, match=f"{message}.* in the train split"):
        build(kind, corpus(sizes))
