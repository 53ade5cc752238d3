"""SentEval's transfer tasks. Each protocol is held to a plain computation that shares no code with it."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold

from sentlm.errors import InputError
from sentlm.probes import similarity, transfer
from sentlm.probes.evaluation import Evaluator
from sentlm.probes.tasks import ClassifierSettings
from sentlm.stages.inputs.probe_tasks import has_training_split, load_task, task_input, task_training_sentences
from sentlm.stages.probe import Probe
from tests.probes.transfer_files import SUBSETS, lookup, write_transfer_files
from tests.support import run_stage

SHORT = ClassifierSettings(strengths=(1e-5, 3.0), batch_size=8, epoch_size=2, tenacity=0, max_epoch=4)
WRITTEN = [name for name in transfer.TASKS if not name[-2:].isdigit() or name.endswith("13")]


@pytest.fixture
def folder(catalogue):
    return write_transfer_files(catalogue.data / "senteval/downstream")


def load(catalogue, name):
    return load_task(task_input(catalogue, f"transfer/{name}").location)


def evaluate(task, seed=7, lookup=lookup):
    return Evaluator(task=task, lookup=lookup, protocol=SHORT, seed=seed, folds=3, device=torch.device("cpu")).scores()


def arrays(task, split):
    rows = task.splits[split]
    first, *other = (lookup([row.parts[place][0] for row in rows]) for place in range(task.kind.parts))
    labels = [task.classes.index(row.label) if task.classes else float(row.label) for row in rows]
    return np.c_[abs(first - other[0]), first * other[0]] if other else first, np.array(labels)


def plain_classifier(x, y, classes, l2, seed, dev=None):
    """Returns the function that predicts. Without `dev`, a twentieth of the rows is set aside."""
    chance = np.random.RandomState(seed)
    if dev is None:
        aside, rest = np.split(chance.permutation(len(x)), [len(x) // 20])
        x, y, dev = x[rest], y[rest], (x[aside], y[aside])
    torch.manual_seed(seed)
    model = torch.nn.Linear(x.shape[1], classes)
    optimizer = torch.optim.Adam(model.parameters(), weight_decay=l2)
    best = -1
    for _ in range(3):
        for _ in range(SHORT.epoch_size):
            for rows in np.split(chance.permutation(len(x)), range(8, len(x), 8)):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(torch.tensor(x[rows])), torch.tensor(y[rows])).backward()
                optimizer.step()
        right = np.mean(model(torch.tensor(dev[0])).argmax(1).numpy() == dev[1])
        if right <= best:
            break
        best, kept = right, copy.deepcopy(model)
    return lambda rows: kept(torch.tensor(rows)).argmax(1).numpy()


def plain_folds(x, y, classes, seed, fold_seed):
    scores = {}
    for l2 in SHORT.strengths:
        right = [
            np.mean(plain_classifier(x[a], y[a], classes, l2, seed, (x[b], y[b]))(x[b]) == y[b])
            for a, b in StratifiedKFold(3, shuffle=True, random_state=fold_seed).split(x, y)
        ]
        scores[l2] = round(100 * np.mean(right), 2)
    return max(scores.values()), plain_classifier(x, y, classes, max(scores, key=scores.get), seed)


@pytest.mark.parametrize("name", ["TREC", "MRPC"])
def test_cross_validation_on_train_equals_a_plain_loop(catalogue, folder, name):
    task = load(catalogue, name)
    dev, predict = plain_folds(*arrays(task, "train"), len(task.classes), seed=7, fold_seed=7)
    x, y = arrays(task, "test")
    found = evaluate(task)
    assert found.predictions.predicted.tolist() == predict(x).tolist()
    assert found.metrics["dev_score"] == dev
    assert found.metrics["test_score"] == pytest.approx(100 * np.mean(predict(x) == y), abs=0.005)
    if name == "MRPC":
        assert found.metrics["test_f1"] == pytest.approx(100 * f1_score(y, predict(x)), abs=0.005)


def test_nested_cross_validation_equals_a_plain_loop(catalogue, folder):
    task = load(catalogue, "MR")
    x, y = arrays(task, "test")
    devs, tests, predicted = [], [], np.empty_like(y)
    for a, b in StratifiedKFold(3, shuffle=True, random_state=1111).split(x, y):
        dev, predict = plain_folds(x[a], y[a], 2, seed=7, fold_seed=1111)
        predicted[b] = predict(x[b])
        devs.append(dev)
        tests.append(100 * np.mean(predicted[b] == y[b]))
    found = evaluate(task)
    assert found.predictions.predicted.tolist() == predicted.tolist()
    assert [found.metrics["dev_accuracy"], found.metrics["test_accuracy"]] == pytest.approx(
        [np.mean(devs), np.mean(tests)], abs=0.011
    )


def test_unsupervised_similarity_is_the_mean_over_subsets_of_the_scored_pairs(catalogue, folder, caplog):
    spearmans, sizes = [], []
    for subset in SUBSETS:
        pairs, scores = ((folder / f"STS/STS13-en-test/STS.{x}.{subset}.txt").read_text() for x in ("input", "gs"))
        rows = [(p.split("\t"), float(s)) for p, s in zip(pairs.splitlines(), scores.splitlines(), strict=True) if s]
        cosines = [torch.cosine_similarity(*torch.tensor(lookup(pair)), dim=0).item() for pair, _ in rows]
        spearmans.append(100 * stats.spearmanr(cosines, [score for _, score in rows]).statistic)
        sizes.append(len(rows))
    task = load(catalogue, "STS13")
    assert (task.unscored, caplog.messages) == (6, ["task transfer/STS13: pairs without a score left out (6)."])
    metrics = evaluate(task).metrics
    assert 40 < metrics["test_score"] == pytest.approx(np.mean(spearmans), abs=0.05)
    assert metrics["test_weighted_spearman"] == pytest.approx(np.average(spearmans, weights=sizes), abs=0.05)
    lone = replace(task, splits={"test": [*task.splits["test"], task.splits["test"][0]._replace(origin="lone")]})
    assert evaluate(lone).metrics == metrics
    constant = evaluate(task, lookup=lambda sentences: np.full((len(sentences), 3), 0.1))
    assert set(constant.metrics.values()) == {0}


def test_a_score_is_spread_over_the_two_nearest_levels():
    expected = [[0, 0, 0.75, 0.25, 0], [0, 0, 0, 0, 1], [0.5, 0, 0, 0, 0], [0, 0, 0, 0, 0]]
    assert similarity.level_shares(np.array([3.25, 5, 0.5, 0])).tolist() == expected


def test_supervised_similarity_equals_a_plain_loop(catalogue, folder, monkeypatch):
    monkeypatch.setattr(similarity, "_MOST_PASSES", 100)
    task = load(catalogue, "SICKRelatedness")
    (x, y), dev, test = (arrays(task, split) for split in ("train", "dev", "test"))
    shares = np.zeros((len(y), 6), np.float32)
    for row, score in zip(shares, y, strict=True):
        row[int(score) - 1], row[int(score)] = 1 - score % 1, score % 1
    torch.manual_seed(7)
    model = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 5), torch.nn.Softmax(dim=1))
    optimizer, rounds = torch.optim.Adam(model.parameters()), []
    for _ in range(3):
        for _ in range(50):  # the rows are one batch, so their order does not count
            optimizer.zero_grad()
            ((model(torch.tensor(x)) - torch.tensor(shares[:, :5])) ** 2).mean().backward()
            optimizer.step()
        given = [model(torch.tensor(rows)).detach().numpy() @ [1, 2, 3, 4, 5] for rows, _ in (dev, test)]
        rounds.append((100 * stats.pearsonr(given[0], dev[1])[0], 100 * stats.pearsonr(given[1], test[1])[0]))
    metrics = evaluate(task).metrics
    assert (metrics["dev_pearson"], metrics["test_pearson"]) == pytest.approx(max(rounds), abs=0.01)


def test_each_layout_gives_its_rows_in_the_official_order_under_its_own_identity(catalogue, folder):
    found = {name: task_input(catalogue, name) for name in WRITTEN}
    assert len({str(each.identity) for each in found.values()}) == len(WRITTEN) == 12
    tasks = {name.removeprefix("transfer/"): load_task(each.location) for name, each in found.items()}
    assert [len(task.classes) for task in tasks.values()] == [0, 0, 0, 3, 2, 2, 2, 2, 2, 2, 5, 6]
    assert [len(task.splits["test"]) for task in tasks.values()] == [174, *[60] * 4, 121, 121, 120, 121, *[60] * 3]
    assert tasks["MR"].splits["test"][0][:2] == ("0", ((".",),))
    for name, classes in (("SST2", 2), ("SST5", 5), ("TREC", 6), ("SUBJ", 2)):
        rows = [(row.parts[0][0].split(), tasks[name].classes.index(row.label)) for row in tasks[name].splits["test"]]
        assert {(words[0], label) for words, label in rows} == {(f"w{n}", n) for n in range(classes)}
        assert rows == sorted(rows, key=lambda row: (len(row[0]), row[1]))
    untrained = [name for name, each in found.items() if not has_training_split(each.location)]
    assert untrained == [f"transfer/{name}" for name in ("STS13", "MR", "CR", "SUBJ", "MPQA")]
    assert set(task_training_sentences(found["transfer/TREC"].location)) == {
        row.parts[0][0] for row in tasks["TREC"].splits["train"]
    }


@pytest.mark.parametrize(
    ("name", "file", "line", "message"),
    [
        ("STS13", "STS/STS13-en-test/STS.input.FNWN.txt", "a\tb", "gs.FNWN.txt: it has 30 lines for the 31 lines"),
        ("SICKRelatedness", "SICK/SICK_trial.txt", "1\ta\tb\thigh\tNEUTRAL", "line 62: the score is 'high'"),
        ("SICKEntailment", "SICK/SICK_trial.txt", "1\ta\tb\t3", "line 62: found 4 tab-separated fields"),
        ("SST2", "SST/binary/sentiment-dev", "a film\t2", "line 61: the label is '2'"),
        ("TREC", "TREC/TREC_10.label", "LOC:city", "line 61: a sentence is empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(catalogue, folder, name, file, line, message):
    (folder / file).write_text(f"{(folder / file).read_text()}{line}\n")
    with pytest.raises(InputError, match=message):
        load(catalogue, name)


def test_a_missing_task_is_not_downloaded_and_says_how_to_get_it(catalogue):
    missing = task_input(replace(catalogue, download=True), "transfer/MR").missing
    assert f"{catalogue.data}/senteval/downstream/MR/rt-polarity.pos" in missing
    assert "get_transfer_data.bash of https://github.com/facebookresearch/SentEval" in missing


def test_the_stage_runs_each_protocol_and_gives_only_the_metrics_that_it_declares(catalogue, folder, tiny):
    for name in ("STS13", "STSBenchmark", "MRPC", "CR"):
        folds = {} if name.startswith("STS") else {"folds": 2}
        run = run_stage(Probe(encoder=tiny, task=f"transfer/{name}", limit=40, **folds), catalogue)
        assert "test_score" in run.metrics.keys() <= set(Probe.reporting.metrics)
        assert np.isfinite(list(run.metrics.values())).all()
    with pytest.raises(InputError, match="too few rows for 10 folds"):
        Probe(encoder=tiny, task="transfer/CR", limit=20).needs(catalogue)
