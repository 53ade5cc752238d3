"""SentEval's transfer tasks, as its script `get_transfer_data.bash` leaves them: protocols, files and readers.

Rows are sorted here as the official code sorts them, by length and label. Its folds and batches follow from that.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from sentlm.data.benchmark_files import read_sts_benchmark, wrong_count
from sentlm.errors import InputError
from sentlm.probes.official_files import OfficialTask, TaskFiles, checked_task, read_fields
from sentlm.probes.tasks import Evaluation, ProbeKind, ProbeRow, ProbeTask
from sentlm.text import fault, is_absent, number, read_lines, tidy

NumberedRows = Iterator[tuple[int, ProbeRow]]

_BINARY = ("0", "1")
_STS_SUBSETS = {
    "STS12": "MSRpar MSRvid SMTeuroparl surprise.OnWN surprise.SMTnews",
    "STS13": "FNWN headlines OnWN",
    "STS14": "deft-forum deft-news headlines images OnWN tweet-news",
    "STS15": "answers-forums answers-students belief headlines images",
    "STS16": "answer-answer headlines plagiarism postediting question-question",
}


def _sorted(kind: ProbeKind, rows: Iterable[ProbeRow]) -> list[ProbeRow]:
    rank: Callable[[str], float] = kind.labels.index if kind.labels else float
    return sorted(rows, key=lambda row: (*(len(part[0].split()) for part in row.parts), rank(row.label)))


def _checked(kind: ProbeKind, path: Path, line: int, row: ProbeRow) -> ProbeRow | None:
    """The row, or None if it is a pair that has no score."""
    if kind.labels is None and is_absent(row.label):
        return None
    if not all(part[0] for part in row.parts):
        raise fault(path, line, "a sentence is empty. Mend the line or get the file again.")
    if kind.labels is not None:
        if row.label not in kind.labels:
            raise fault(path, line, f"the label is {row.label[:40]!r}. It must be one of {', '.join(kind.labels)}.")
        return row
    score = number(row.label)
    if score is None or not 0 <= score <= 5:
        raise fault(path, line, f"the score is {row.label[:40]!r}. It must be a number from 0 to 5, or empty.")
    return row._replace(label=str(score))


def _columns(path: Path, *, label: int, sentences: tuple[int, ...], header: str | None = None) -> NumberedRows:
    """The rows of a tab-separated file. `header` is the first field of its line of names, if it has one."""
    needed = max(label, *sentences) + 1
    for line, fields in read_fields(path):
        if header and fields[0].casefold() == header.casefold():
            continue
        if len(fields) < needed:
            raise wrong_count(path, line, len(fields), f"{needed} or more")
        yield line, ProbeRow.of(fields[label], *(fields[index] for index in sentences))


def _sts_benchmark(path: Path) -> NumberedRows:
    for line, row in read_sts_benchmark(path):
        yield line, ProbeRow.of(tidy(row["score"]), tidy(row["sentence1"]), tidy(row["sentence2"]))


def _label_then_words(path: Path) -> NumberedRows:
    """Rows such as `3 a fine film`, or TREC's `LOC:city Where is it ?`, whose label is only `LOC`."""
    for line, fields in read_fields(path):
        label, _, sentence = " ".join(fields).partition(" ")
        yield line, ProbeRow.of(label.partition(":")[0], sentence)


def _read_splits(rows_of: Callable[[Path], NumberedRows], kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    """A task that has a file for each split."""
    splits, unscored = {}, 0
    for split, path in files.items():
        rows = [_checked(kind, path, line, row) for line, row in rows_of(path)]
        splits[split] = _sorted(kind, filter(None, rows))
        unscored += rows.count(None)
    task = checked_task(kind, files, splits)
    return replace(task, classes=kind.labels or (), unscored=unscored)


def _read_classes(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    """A task that has a file for each class. An empty line is a row too, which the official code encodes as `.`."""
    rows = []
    for label, path in files.items():
        sentences = [tidy(line) for _, line in read_lines(path)]
        if not any(sentences):
            raise InputError(f"{path} has no rows. Get the whole file again.")
        rows += [ProbeRow.of(label, sentence) for sentence in sentences]
    filled = [row if row.parts[0][0] else ProbeRow.of(row.label, ".") for row in _sorted(kind, rows)]
    return ProbeTask.of(kind, {"test": filled})


def _read_sts(kind: ProbeKind, files: TaskFiles) -> ProbeTask:
    """A year of STS: for each subset, a file of pairs and one of scores, in which an unscored pair's line is empty."""
    kept: list[ProbeRow] = []
    unscored = 0
    for subset in sorted({role.partition(" ")[2] for role in files}):
        pair_file, score_file = files[f"input {subset}"], files[f"gs {subset}"]
        pairs = list(read_fields(pair_file))
        scores = [line.strip() for _, line in read_lines(score_file)]
        last = pairs[-1][0] if pairs else 0
        if len(scores) < last or any(scores[last:]):
            cause = f"it has {len(scores):,} lines for the {last:,} lines of {pair_file.name}."
            raise fault(score_file, None, f"{cause} Get both again: an empty line stands for a pair without a score.")
        rows = []
        for line, fields in pairs:
            if len(fields) < 2 or not all(fields[:2]):
                raise wrong_count(pair_file, line, sum(map(bool, fields[:2])), "2 sentences")
            row = ProbeRow.of(scores[line - 1], *fields[:2])._replace(origin=subset)
            rows.append(_checked(kind, score_file, line, row))
        if len({row.label for row in rows if row}) < 2:
            raise fault(score_file, None, "it has fewer than two different scores. Get the whole file again.")
        kept += filter(None, rows)
        unscored += rows.count(None)
    return ProbeTask(kind, {"test": kept}, (), unscored)


def _task(
    kind: ProbeKind, folder: str, files: Mapping[str, str], read: Callable[[ProbeKind, TaskFiles], ProbeTask]
) -> OfficialTask:
    by_hand = "Run data/downstream/get_transfer_data.bash of {repository}, which also tokenises it."
    return OfficialTask(kind=kind, folder=f"downstream/{folder}", files=files, read=read, by_hand=by_hand)


def _pairs(group: str, evaluation: Evaluation, labels: tuple[str, ...] | None = None) -> ProbeKind:
    return ProbeKind(suite="transfer", group=group, evaluation=evaluation, features="symmetric", parts=2, labels=labels)


def _sentences(evaluation: Evaluation, labels: Iterable[str]) -> ProbeKind:
    return ProbeKind(suite="transfer", group="SC", evaluation=evaluation, labels=tuple(labels))


def _sts(year: str) -> OfficialTask:
    subsets = _STS_SUBSETS[year].split()
    files = {f"{role} {subset}": f"STS.{role}.{subset}.txt" for subset in subsets for role in ("input", "gs")}
    return _task(_pairs("USS", "cosine"), f"STS/{year}-en-test", files, _read_sts)


def _two_classes(folder: str, one: str, zero: str) -> OfficialTask:
    return _task(_sentences("nested_folds", _BINARY), folder, {"1": one, "0": zero}, _read_classes)


def _in_columns(label: int, *sentences: int, header: str | None = None) -> Callable[[ProbeKind, TaskFiles], ProbeTask]:
    return partial(_read_splits, partial(_columns, label=label, sentences=sentences, header=header))


_SICK = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}
_SST = {"train": "sentiment-train", "dev": "sentiment-dev", "test": "sentiment-test"}
_BY_NAME = {
    **{year: _sts(year) for year in _STS_SUBSETS},
    "STSBenchmark": _task(
        _pairs("SSS", "relatedness"),
        "STS/STSBenchmark",
        {"train": "sts-train.csv", "dev": "sts-dev.csv", "test": "sts-test.csv"},
        partial(_read_splits, _sts_benchmark),
    ),
    "SICKRelatedness": _task(_pairs("SSS", "relatedness"), "SICK", _SICK, _in_columns(3, 1, 2, header="pair_ID")),
    "SICKEntailment": _task(
        _pairs("SSS", "split", ("CONTRADICTION", "NEUTRAL", "ENTAILMENT")),
        "SICK",
        _SICK,
        _in_columns(4, 1, 2, header="pair_ID"),
    ),
    "MRPC": _task(
        replace(_pairs("SSS", "folds", _BINARY), positive="1"),
        "MRPC",
        {"train": "msr_paraphrase_train.txt", "test": "msr_paraphrase_test.txt"},
        _in_columns(0, 3, 4, header="Quality"),
    ),
    "MR": _two_classes("MR", "rt-polarity.pos", "rt-polarity.neg"),
    "CR": _two_classes("CR", "custrev.pos", "custrev.neg"),
    "SUBJ": _two_classes("SUBJ", "subj.objective", "subj.subjective"),
    "MPQA": _two_classes("MPQA", "mpqa.pos", "mpqa.neg"),
    "SST2": _task(_sentences("split", _BINARY), "SST/binary", _SST, _in_columns(1, 0)),
    "SST5": _task(_sentences("split", "01234"), "SST/fine", _SST, partial(_read_splits, _label_then_words)),
    "TREC": _task(
        _sentences("folds", ("ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM")),
        "TREC",
        {"train": "train_5500.label", "test": "TREC_10.label"},
        partial(_read_splits, _label_then_words),
    ),
}
TASKS = {f"transfer/{name}": task for name, task in _BY_NAME.items()}
