import numpy as np
import pytest
import torch
from pydantic import ValidationError

from sentlm.data.corpora.structured import read_documents
from sentlm.data.corpora.structured_index import TEXTS, StructureIndex, write_index
from sentlm.errors import InputError
from sentlm.models.discourse import DiscourseModel, Examples, GruEncoder, TrainedEncoder
from tests.support import run_stage
from tests.trained import small


def index_of(tmp_path, held_out, unit):
    (tmp_path / "two.md").write_text(small.article("red", "cat") + small.article("blue", "owl"))
    documents = read_documents([tmp_path / "two.md"])
    write_index(documents, tmp_path / "index", held_out=held_out, unit=unit, vocabulary=100, seed=0)
    return StructureIndex(tmp_path / "index")


@pytest.fixture
def index(tmp_path):
    return index_of(tmp_path, 1, "documents")


def spelt(index, column, rows):
    return [" ".join(index.vocabulary[word] for word in text) for text in index.words(index.rows[column][rows], 99)]


def test_each_sentence_knows_its_neighbours_titles_and_place(index):
    rows = index.rows[index.train]
    sentences, previous, following, sections, titles = (spelt(index, column, index.train) for column in TEXTS)
    assert len(set(titles)) == 1 and titles[0] in ("red cat", "blue owl")
    assert sentences[:2] == [f"the {titles[0]} is known .", f"it opens {titles[0]} tales ."]
    assert (previous, following) == (["", *sentences[:-1]], [*sentences[1:], ""])
    assert sections == ["", "", "diet", "diet", "diet", "winter", "winter"]
    assert rows["level"].tolist() == rows["paragraph_position"].tolist() == [0, 0, 1, 1, 1, 2, 2]
    assert rows["sentence_position"].tolist() == [0, 1, 0, 1, 2, 0, 1]


def test_held_out_documents_give_the_vocabulary_nothing(index):
    assert spelt(index, "sentence", index.dev)[0] == "the <unk> <unk> is known ."


def test_paragraphs_are_held_out_whole(tmp_path):
    index = index_of(tmp_path, 5, "paragraphs")
    [kept] = set(index.rows["paragraph_position"][index.train].tolist())
    assert index.rows["sentence_position"][index.train].tolist() == list(range([2, 3, 2][kept]))
    assert "<unk>" not in " ".join(spelt(index, "sentence", index.train))
    assert "<unk>" in " ".join(spelt(index, "sentence", index.dev))
    with pytest.raises(InputError, match="there are 6 paragraphs, and 6 are to be held out"):
        index_of(tmp_path, 6, "paragraphs")


def test_losses_equal_a_computation_one_sentence_at_a_time(index):
    torch.manual_seed(0)
    heads = ["previous", "level", "section_title"]
    model = DiscourseModel(GruEncoder(len(index.vocabulary), 6, 5), heads, 7)
    rows = np.concatenate([index.dev, index.train])
    expected = {head: [] for head in heads}
    for row in index.rows[rows]:
        words = torch.tensor(index.words([row["sentence"]], 99)[0]).long()
        vector = model.encoder.gru(model.encoder.embed(words))[0].mean(dim=0)
        for head in heads:
            wanted = [row[head]] if head == "level" else [word for word in index.words([row[head]], 99)[0] if word]
            if wanted:
                logits = model.heads[head](vector).expand(len(wanted), -1)
                expected[head].append(torch.nn.functional.cross_entropy(logits, torch.tensor(wanted).long()).item())
    batch = Examples(index, heads, 99).batch(rows)
    assert batch.count == [12, 14, 10]
    assert model(**batch.inputs).tolist() == pytest.approx([sum(each) for each in expected.values()], rel=1e-5)


def test_every_loss_falls_on_held_out_documents_and_the_result_is_an_encoder(toy):
    run = run_stage(small.discourse(criteria="nsp+nl+spp+sdt", epochs=8, max_length=10), toy)
    losses = run.details["dev_losses"]
    assert len(losses["trained"]) == 7
    for head, loss in losses["trained"].items():
        assert loss < min(losses["untrained"][head], losses["shuffled"][head]) - 0.1, head
    parts = [run.metrics[f"dev_loss_{name}"] for name in ("nsp", "nl", "spp", "sdt")]
    assert sum(parts) == pytest.approx(run.metrics["dev_loss"])

    encoder = TrainedEncoder(run.artifact / "final", torch.device("cpu"))
    sentences = ["The red cat is known.", "the red cat is known .", "", "unheard of " * 9]
    vectors = encoder.encode(sentences)
    assert (vectors.shape, vectors.dtype) == ((4, 24), np.float32)
    np.testing.assert_allclose(vectors, np.concatenate([encoder.encode([each]) for each in sentences]), atol=1e-6)
    np.testing.assert_allclose(vectors[0], vectors[1], atol=1e-6)
    assert encoder.count_truncated(sentences) == 1


def test_only_the_chosen_criteria_are_trained(toy):
    stage = small.discourse(criteria=["spp"], max_steps=1, documents=5, vocabulary=20, hidden_width=40)
    run = run_stage(stage, toy)
    assert stage.artifact_bytes(toy) == pytest.approx(small.size_of(run.artifact), rel=0.03)
    assert set(run.metrics) == {"dev_loss", "dev_loss_spp"}
    assert run.details["data"] == {"documents": 9, "train": 35, "dev": 28, "vocabulary": 20}


def test_criteria_have_one_spelling():
    assert small.discourse(criteria="SPP + NSP") == small.discourse(criteria=["nsp", "spp", "nsp"])
    for wrong, message in [("nsp+stp", "Did you mean"), ([], "one or more of nsp"), (3, "one or more of nsp")]:
        with pytest.raises(ValidationError, match=message):
            small.discourse(criteria=wrong)


def test_a_corpus_without_the_structure_is_refused(make_catalogue, tmp_path):
    (tmp_path / "flat.md").write_text("".join(f"# Number {n}\n\nPart {n} begins. It ends.\n\n" for n in range(5)))
    catalogue = make_catalogue(datasets={"articles": {"task": "structured", "path": str(tmp_path / "flat.md")}})
    with pytest.raises(InputError, match="no training document has a section, so nl has nothing to predict"):
        run_stage(small.discourse(criteria="nsp+nl"), catalogue)
    with pytest.raises(InputError, match="has 5 documents, which leaves none to train on"):
        small.discourse(held_out=5).needs(catalogue)["index"].needs(catalogue)
