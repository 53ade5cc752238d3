"""Finds and reads local files that stand in for an MTEB task's data. Rows keep the order that they have in the file."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from sentlm.data import benchmark_files
from sentlm.errors import InputError
from sentlm.probes.mteb.names import scored_split
from sentlm.text import column_key, fault, is_absent, list_in, number, tables

Record = dict[str, Any]
NumberedRecords = Iterator[tuple[int | str, Record]]

UPSTREAM_FOLDERS = {
    "STSBenchmark": "stsbenchmark",
    "Banking77Classification": "banking77",
    "SciFact": "scifact",
    "TwitterSemEval2015": "twitter_semeval2015",
    "TwentyNewsgroupsClustering": "twenty_newsgroups",
}
"""What the folder of a task's original release is called."""

_ENDINGS = (".jsonl", ".jsonl.gz", ".parquet", ".tsv", ".csv", ".xlsx")
_UPSTREAM_FILES = {"STS": "sts-test.csv", "PairClassification": "test.data", "Clustering": "subjects.tsv"}
_PAIR = {"sentence1": ("sent1",), "sentence2": ("sent2",)}
# For each type of task: its columns, each with the other names that it goes by.
_COLUMNS: dict[str, dict[str, tuple[str, ...]]] = {
    "STS": _PAIR | {"score": ()},
    "Classification": {"text": (), "label": ("category",)},
    "PairClassification": _PAIR | {"label": ("labels",)},
    "Clustering": {"text": ("sentences", "subject"), "label": ("labels", "newsgroup")},
    "Retrieval": {"id": (), "text": ()},
    "Reranking": {"query": (), "positive": (), "negative": ()},
    "Summarization": {"text": (), "human_summaries": (), "machine_summaries": (), "relevance": ()},
}
LOCAL_TYPES = tuple(_COLUMNS)
_TWITTER_VOTES = {"(5, 0)": 1, "(4, 1)": 1, "(3, 2)": 1, "(2, 3)": None, "(1, 4)": 0, "(0, 5)": 0}
_TWITTER_GRADES = {"5": 1, "4": 1, "3": None, "2": 0, "1": 0, "0": 0}
_TWITTER_LABELS = _TWITTER_VOTES | _TWITTER_GRADES


def locate(name: str, task_type: str, folder: Path) -> dict[str, Path]:
    """The files that the task wants in a folder, by what each holds. One that is absent has its usual name."""
    split = scored_split(name)
    stems = {"test": split}
    if task_type == "Classification":
        stems["train"] = "train"
    elif task_type == "Retrieval":
        stems = {"corpus": "corpus", "queries": "queries", "qrels": f"qrels/{split}"}
    files = {}
    for role, stem in stems.items():
        names = [f"{stem}{ending}" for ending in ((".tsv", *_ENDINGS) if role == "qrels" else _ENDINGS)]
        if task_type in _UPSTREAM_FILES:
            names.append(_UPSTREAM_FILES[task_type])
        paths = [parent / file for parent in (folder, folder / "derived") for file in names]
        files[role] = next((path for path in paths if path.is_file()), paths[0])
    return files


def read(task_type: str, files: Mapping[str, Path]) -> dict[str, Any]:
    """A task's data, by the roles of `locate`: lists of records under the first names of the type's columns.

    Clustering gives a list of sets. Retrieval and reranking give corpus, queries, relevant_docs and top_ranked.
    """
    if task_type == "Retrieval":
        return _retrieval(files)
    if task_type == "Reranking":
        return _reranking(files["test"])
    return {role: _READERS[task_type](path) for role, path in files.items()}


def _records(
    path: Path, columns: Mapping[str, tuple[str, ...]], optional: tuple[str, ...] = (), may_be_empty: str = ""
) -> NumberedRecords:
    """Each row under the first names of `columns`, whichever of their names the file uses."""
    keys = {name: [column_key(alias) for alias in (name, *others)] for name, others in columns.items()}
    options = tables.TableOptions(
        is_header=lambda header: all(set(names) & set(header) for names in keys.values()),
        remedy=f"Add a header with the columns {', '.join(columns)}.",
    )
    line: int | str | None = None
    for line, row in tables.read_table(path, options).rows:
        cells = {column_key(key): value for key, value in row.items() if value is not None}
        if may_be_empty and may_be_empty in map(column_key, row):
            cells.setdefault(may_be_empty, "")
        record = {name: cells.get(name, "") for name in optional}
        for name, names in keys.items():
            present = [key for key in names if key in cells]
            if not present:
                raise fault(path, line, f"`{name}` is missing. Each row needs {', '.join(columns)}.")
            record[name] = cells[present[0]]
        yield line, record
    if line is None:
        raise fault(path, None, "it has no rows. Get the whole file again.")


def _as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    return value


def _as_label(value: Any) -> str:
    if not isinstance(value, str | int) or value == "":
        raise ValueError("must be a name or a whole number")
    return str(value)


def _as_number(value: Any) -> float:
    parsed = number(value)
    if parsed is None:
        raise ValueError("must be a number")
    return parsed


def _as_binary(value: Any) -> int:
    if value not in (0, 1, "0", "1"):
        raise ValueError("must be 0 or 1")
    return int(value)


def _as_list(value: Any) -> list[Any]:
    """A list, or a table's cell that spells one."""
    try:
        items = list_in(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"must be a list ({error})") from None
    if not isinstance(items, list):
        raise ValueError("must be a list")
    return items


def _list_of(kind: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def convert(value: Any) -> list[Any]:
        return [kind(item) for item in _as_list(value)]

    return convert


def _typed(path: Path, line: int | str, record: Record, **kinds: Callable[[Any], Any]) -> Record:
    typed = {}
    for name, kind in kinds.items():
        try:
            typed[name] = kind(record[name])
        except ValueError as error:
            raise fault(path, line, f"`{name}` {error}, and it is {str(record[name])[:40]!r}.") from None
    return typed


def _unzipped(path: Path, line: int | str, record: Record) -> list[Record]:
    """The records in one row. The hub keeps a whole set of pairs, or of texts to cluster, as parallel lists."""
    if all(isinstance(cell, str) and cell.startswith("[") for cell in record.values()):  # lists in a table's cells
        record |= _typed(path, line, record, **dict.fromkeys(record, _as_list))
    if not any(isinstance(value, list) for value in record.values()):
        return [record]
    lengths = {len(value) if isinstance(value, list) else 0 for value in record.values()}
    if len(lengths) > 1 or 0 in lengths:
        raise fault(path, line, f"{', '.join(record)} must be lists of one length and not empty, or not lists.")
    return [dict(zip(record, values, strict=True)) for values in zip(*record.values(), strict=True)]


def _varied(path: Path, records: list[Record], column: str) -> list[Record]:
    if len({record[column] for record in records}) < 2:
        raise fault(path, None, f"a score needs at least two different values of `{column}`. Add rows.")
    return records


def _sts_rows(path: Path) -> NumberedRecords:
    if path.name == _UPSTREAM_FILES["STS"]:
        return benchmark_files.read_sts_benchmark(path)
    return _records(path, _COLUMNS["STS"], may_be_empty="score")


def count_unscored(path: Path) -> int:
    """The number of pairs in an STS file that have no score. STS 2015 and 2016 were released with many."""
    return sum(is_absent(record["score"]) for _, record in _sts_rows(path))


def _sts(path: Path) -> list[Record]:
    pairs = [
        _typed(path, line, record, sentence1=_as_text, sentence2=_as_text, score=_as_number)
        for line, record in _sts_rows(path)
        if not is_absent(record["score"])
    ]
    return _varied(path, pairs, "score")


def _classification(path: Path) -> list[Record]:
    rows = _records(path, _COLUMNS["Classification"])
    return _varied(path, [_typed(path, *row, text=_as_text, label=_as_label) for row in rows], "label")


def _twitter(path: Path) -> NumberedRecords:
    """The pairs of the original release. Those on which the judges were divided are dropped, as in the shared task."""
    for line, record in benchmark_files.read_by_position(path, {"sentence1": 2, "sentence2": 3, "label": 4}, fields=7):
        if record["label"] not in _TWITTER_LABELS:
            raise fault(path, line, f"the label {record['label'][:40]!r} is neither 0 to 5 nor votes such as (3, 2).")
        label = _TWITTER_LABELS[record["label"]]
        if label is not None:
            yield line, record | {"label": label}


def _pairs(path: Path) -> list[Record]:
    rows = _twitter(path) if path.suffix == ".data" else _records(path, _COLUMNS["PairClassification"])
    pairs = [
        _typed(path, line, pair, sentence1=_as_text, sentence2=_as_text, label=_as_binary)
        for line, record in rows
        for pair in _unzipped(path, line, record)
    ]
    return _varied(path, pairs, "label")


def _clustering(path: Path) -> list[list[Record]]:
    sets, loose = [], []
    for line, record in _records(path, _COLUMNS["Clustering"]):
        texts = [_typed(path, line, row, text=_as_text, label=_as_label) for row in _unzipped(path, line, record)]
        if isinstance(record["text"], list):
            sets.append(texts)
        else:
            loose += texts
    return [*sets, _varied(path, loose, "label")] if loose else sets


def _summaries(path: Path) -> list[Record]:
    records = []
    texts = _list_of(_as_text)
    for line, row in _records(path, _COLUMNS["Summarization"]):
        record = _typed(
            path,
            line,
            row,
            text=_as_text,
            human_summaries=texts,
            machine_summaries=texts,
            relevance=_list_of(_as_number),
        )
        machine_count = len(record["machine_summaries"])
        if not record["human_summaries"] or machine_count < 2 or len(record["relevance"]) != machine_count:
            raise fault(path, line, "a row needs a human summary, and 2 or more machine ones with a relevance each.")
        records.append(record)
    return records


def _with_ids(path: Path, *optional: str) -> NumberedRecords:
    for line, row in _records(path, _COLUMNS["Retrieval"], optional):
        yield line, _typed(path, line, row, id=_as_label, text=_as_text, **dict.fromkeys(optional, _as_text))


class _Documents:
    """A file of texts with ids, checked once and then read anew at each iteration, so that none is kept in memory."""

    def __init__(self, path: Path, *optional: str) -> None:
        from sentlm.encoders.writing import first_occurrences

        self._path, self._optional = path, optional
        first = first_occurrences(record["id"] for record in self)
        self._count = len(first)
        if not first.all():
            line, record = next(islice(_with_ids(path, *optional), int(first.argmin()), None))
            raise fault(path, line, f"the id {record['id']!r} is used twice. Give each row its own.")

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        return (record for _, record in _with_ids(self._path, *self._optional))


def _retrieval(files: Mapping[str, Path]) -> dict[str, Any]:
    corpus, path = _Documents(files["corpus"], "title"), files["qrels"]
    queries = {query["id"]: query for query in _Documents(files["queries"])}
    relevant: dict[str, dict[str, int]] = {}
    for line, row in _records(path, {"query-id": (), "corpus-id": (), "score": ()}):
        judgement = _typed(path, line, row, **{"query-id": _as_label, "corpus-id": _as_label, "score": _as_number})
        query, document, score = judgement["query-id"], judgement["corpus-id"], judgement["score"]
        if query not in queries:
            raise fault(path, line, f"{files['queries'].name} has no query {query!r}. Add it, or drop the line.")
        relevant.setdefault(query, {})[document] = int(score)
    # BEIR's own files name a few documents that they lack, so only a complete mismatch is refused.
    judged = {document for documents in relevant.values() for document in documents}
    if not any(document["id"] in judged for document in corpus):
        raise InputError(f"{path} names no document of {files['corpus']}. Check that they are of one dataset.")
    asked = [query for name, query in queries.items() if name in relevant]
    return {"corpus": corpus, "queries": asked, "relevant_docs": relevant, "top_ranked": None}


def _reranking(path: Path) -> dict[str, Any]:
    corpus, queries, relevant = [], [], {}
    for index, (line, row) in enumerate(_records(path, _COLUMNS["Reranking"]), 1):
        record = _typed(path, line, row, query=_as_text, positive=_list_of(_as_text), negative=_list_of(_as_text))
        if record["positive"] and record["negative"]:  # MTEB skips a query that leaves nothing to rank
            queries.append({"id": f"q{index}", "text": record["query"]})
            candidates = [(text, 1) for text in record["positive"]] + [(text, 0) for text in record["negative"]]
            corpus += [{"id": f"d{index}-{at}", "title": "", "text": text} for at, (text, _) in enumerate(candidates)]
            relevant[f"q{index}"] = {f"d{index}-{at}": score for at, (_, score) in enumerate(candidates)}
    if not queries:
        raise fault(path, None, "no query has both a positive and a negative candidate. Add some.")
    ranked = {query: list(documents) for query, documents in relevant.items()}
    return {"corpus": corpus, "queries": queries, "relevant_docs": relevant, "top_ranked": ranked}


_READERS: dict[str, Callable[[Path], list[Any]]] = {
    "STS": _sts,
    "Classification": _classification,
    "PairClassification": _pairs,
    "Clustering": _clustering,
    "Summarization": _summaries,
}
