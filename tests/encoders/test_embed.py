"""The embed stage: one pass for siblings, ids, and work that is interrupted."""

import itertools
import json
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentlm.encoders import neural, writing
from sentlm.encoders.vectors import Vectors
from sentlm.errors import InputError
from sentlm.runtime import Execution, Interrupted
from sentlm.stages.embed import Embed
from tests.encoders.helpers import (
    SEVEN,
    assert_close,
    catalogue_of,
    context_of,
    counting_sentences,
    directly,
    identity,
    make_sentences,
    write_dataset,
)
from tests.support import run_stage
from tests.tiny import tiny_bert

SENTENCES = [*make_sentences(59), "cat " * 80 + "end"]


@pytest.fixture
def mine(tmp_path, bert, monkeypatch):
    """Sixty distinct sentences and six repeats, in three chunks of several batches."""
    monkeypatch.setattr(writing, "CHUNK", 25)
    monkeypatch.setitem(neural._BATCH_TOKENS, "cpu", 150)
    text = write_dataset(tmp_path / "text", [*SENTENCES[10:16][::-1], *SENTENCES])
    return catalogue_of(tmp_path, datasets={"text": text}, tiny={"model": str(bert)})


def embed(layer="last", pooling="mean", **more):
    return Embed(**{"encoder": "tiny", "dataset": "text", "layer": layer, "pooling": pooling} | more)


def together(catalogue, views, name, attempt=1, **runtime):
    runs = [(embed(*view), context_of(embed(*view), catalogue, f"{name}-{view}", attempt, **runtime)) for view in views]
    return Embed.run_together(runs), [context for _, context in runs]


def stored(context):
    return {path.name: path.read_bytes() for path in context.artifact.iterdir()}


def after(calls):
    count = itertools.count(1)
    return lambda: next(count) > calls


def test_seven_representations_cost_one_pass_over_the_distinct_sentences(mine, reference):
    with counting_sentences(seen := []):
        metrics, contexts = together(mine, SEVEN, "all")
    assert sum(seen) == 60
    assert metrics == [{"sentences": 60, "repeated": 6, "truncated": 1, "width": 32}] * 7
    for view, context in zip(SEVEN, contexts, strict=True):
        vectors = Vectors(context.artifact)
        assert isinstance(vectors.array, np.memmap)
        assert (vectors.width, vectors.truncated) == (32, 1)
        assert_close(vectors.array[vectors.rows(SENTENCES)], directly(*reference, SENTENCES, *view, truncation=True))


def test_siblings_change_no_byte(mine):
    views = [*SEVEN, (0, "mean"), ("mean", "max")]
    for view, context in zip(views, together(mine, views, "all")[1], strict=True):
        assert stored(together(mine, [view], "alone")[1][0]) == stored(context)


def test_interruptions_change_no_byte_whoever_the_siblings_are(mine):
    expected = dict(zip(SEVEN, map(stored, together(mine, SEVEN, "calm")[1]), strict=True))
    names = itertools.count()
    some_views = st.lists(st.sampled_from(SEVEN), min_size=1, max_size=3, unique=True)

    @settings(max_examples=12)
    @given(st.lists(st.tuples(some_views, st.integers(0, 6)), min_size=1, max_size=3))
    def check(attempts):
        name = next(names)
        for attempt, (views, batches) in enumerate(attempts, 1):
            with pytest.raises(Interrupted):
                together(mine, views, name, attempt, should_stop=after(batches * len(views)))
        metrics, contexts = together(mine, SEVEN, name, len(attempts) + 1)
        assert dict(zip(SEVEN, map(stored, contexts), strict=True)) == expected
        assert metrics[0]["truncated"] == 1

    check()


def test_work_saved_at_intervals_survives_a_kill_and_is_not_redone(mine):
    def killed(done, total):
        if done > 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        together(mine, SEVEN[:1], "run", progress=killed, execution=Execution(checkpoint_minutes=0))
    with counting_sentences(seen := []):
        [context] = together(mine, SEVEN[:1], "run", 2)[1]
    assert 25 <= context.details["continued_from"] == 60 - sum(seen)
    assert stored(context) == stored(together(mine, SEVEN[:1], "calm")[1][0])


@pytest.mark.parametrize("damage", ["cut short", "not JSON", "another order"])
def test_a_checkpoint_that_cannot_be_trusted_is_not_used(mine, monkeypatch, damage):
    with pytest.raises(Interrupted):
        together(mine, SEVEN[:1], "run", should_stop=after(4))
    folder = mine.store.checkpoints(f"run-{SEVEN[0]}", 1)
    assert json.loads((folder / "saved.json").read_text())["rows"] > 0
    if damage == "cut short":
        os.truncate(folder / "vectors.npy", 200)
    elif damage == "not JSON":
        (folder / "saved.json").write_text("{")
    else:
        monkeypatch.setattr(writing, "CHUNK", 40)
    [context] = together(mine, SEVEN[:1], "run", 2)[1]
    assert context.details["continued_from"] == 0
    assert stored(context) == stored(together(mine, SEVEN[:1], "calm")[1][0])


def test_a_sentence_that_was_not_embedded_is_an_error(mine):
    vectors = Vectors(run_stage(embed(), mine).artifact)
    with pytest.raises(InputError, match="no vector for the sentence 'never seen'"):
        vectors.rows([SENTENCES[0], "never seen"])


def test_the_size_is_known_before_running(mine):
    actual = sum(path.stat().st_size for path in run_stage(embed(), mine).artifact.iterdir())
    assert 0 <= actual - embed().artifact_bytes(mine) < 512


def test_a_probe_task_is_embedded(mine, reference):
    from sentlm.stages.inputs.probe_tasks import task_input, task_sentences

    task = "corpus/bigram_shift/text"
    sentences = list(task_sentences(task_input(mine, task).location))
    vectors = Vectors(run_stage(embed(dataset=None, task=task), mine).artifact)
    assert set(sentences) - set(SENTENCES)
    assert_close(vectors.array[vectors.rows(sentences)], directly(*reference, sentences, truncation=True))


def test_a_corpus_of_one_sentence_a_line_is_embedded(tmp_path, bert, reference):
    (tmp_path / "lines.txt").write_text("\n".join(SENTENCES[:5] * 2))
    catalogue = catalogue_of(tmp_path, datasets={"text": {"task": "sentences", "path": "lines.txt"}})
    vectors = Vectors(run_stage(embed(encoder=str(bert)), catalogue).artifact)
    assert len(vectors.array) == 5
    assert_close(vectors.array[vectors.rows(SENTENCES[:5])], directly(*reference, SENTENCES[:5]))


def test_the_id_holds_meaning_and_no_name(mine, bert_copy, tmp_path):
    same = [embed(3), embed(encoder=str(bert_copy)), embed(max_length=48)]
    assert [identity(each, mine) for each in same] == [identity(embed(), mine)] * 3
    assert identity(embed("first"), mine) == identity(embed(1), mine)
    tiny_bert(tmp_path / "reseeded", layers=3, positions=48, initializer_range=0.2, seed=1)
    different = [embed(), embed(2), embed("mean"), embed(pooling="max"), embed(normalize=True), embed(max_length=47)]
    assert len({repr(identity(each, mine)) for each in [*different, embed(encoder="reseeded")]}) == 7
    assert str(tmp_path.parent) not in repr(identity(embed(), mine))
