"""Sets the test predictions of some entries beside the examples that they are of."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sentlm.api.reporting import open_results
from sentlm.errors import InputError
from sentlm.report.results.stored import SweepResults
from sentlm.stages import BUILT_IN
from sentlm.sweep.store.manifest import Manifest
from sentlm.utils import stamps
from sentlm.utils.wording import counted, some

if TYPE_CHECKING:
    import pandas as pd

    from sentlm.predictions import Predictions
    from sentlm.report.analysis.entries import Entry

MAX_ROWS = 5_000_000
Examples = tuple[list[str], tuple[str, ...]]
"""A text for each item of a test split, and the names of the classes."""


def matching_entries(source: SweepResults, where: Mapping[str, Any]) -> "list[Entry]":
    """The entries that have these values and a finished run."""
    from sentlm.report.analysis import systems
    from sentlm.report.analysis.entries import as_text
    from sentlm.report.analysis.experiments import experiments_of
    from sentlm.report.analysis.queries import Definitions
    from sentlm.report.analysis.scores import Scores

    experiments = experiments_of(source)
    scores = Scores(source, experiments, Definitions())
    terms = {axis: as_text(value) for axis, value in where.items()}
    points = systems.matching(systems.all_points(experiments, None, scores), terms, scores.axes)
    return [point.entry for point in points if point.entry and point.entry.stored_runs]


def _locations(manifest: Manifest, run_id: str) -> dict[str, Any]:
    return {name: manifest.inputs[index].location for name, index in manifest.requirements_of(run_id).inputs.items()}


def _as_spelt(examples: Examples | None, locations: Mapping[str, Any]) -> Examples | None:
    """The examples, with a dataset's classes as its files spell them, which is how `predict` gives them too."""
    task = locations.get("task") or {}
    dataset = task["dataset"] if task.get("kind") == "labels" else locations.get("dataset") or {}
    return examples and (examples[0], tuple(dataset.get("spellings") or examples[1]))


def _examples_of(manifest: Manifest, run_id: str) -> Examples | None:
    """A run's test examples. Raises if a file that it read has changed, since they may then be others."""
    from sentlm.stages.inputs.held_out import held_out_examples

    locations = _locations(manifest, run_id)
    try:
        for index in manifest.requirements_of(run_id).inputs.values():
            stamps.check_files(manifest.inputs[index].files)
        return _as_spelt(held_out_examples(locations), locations)
    except InputError as error:
        raise InputError(f"{error} If you have only moved the project, `run` it again: that redoes nothing.") from None


def _frame(predictions: "Predictions", examples: Examples | None, run_id: str) -> "pd.DataFrame":
    import numpy as np
    import pandas as pd

    texts, classes = examples or ([], ())
    if examples and len(texts) != len(predictions.documents):
        raise InputError(f"the test split is no longer the one that run {run_id} predicted. Restore the data.")
    columns: dict[str, Any] = {"document": predictions.documents, "position": predictions.places}
    columns["text"] = texts or None
    if predictions.kind == "scores":
        return pd.DataFrame(columns | dict(predictions.arrays))
    labels, predicted = predictions.labels, predictions.predicted
    if predictions.kind == "values":
        return pd.DataFrame(columns | {"label": labels, "predicted": predicted, "error": predicted - labels})
    names = np.array([*classes, *predictions.classes[len(classes) :]], dtype=object)  # a script may predict others
    if predictions.kind == "label_sets":
        names = names if len(names) else np.arange(labels.shape[1])
        columns["label"], columns["predicted"] = ([names[row].tolist() for row in rows] for rows in (labels, predicted))
        columns["correct"] = (predicted == labels).all(axis=1)
    else:
        columns["label"], columns["predicted"] = (names[each] if len(names) else each for each in (labels, predicted))
        columns["correct"] = predicted == labels
    if (shares := predictions.probabilities) is not None and shares.shape[1] == len(names):
        columns |= {f"probability_{name}": own for name, own in zip(names, shares.astype(np.float32).T, strict=True)}
    return pd.DataFrame(columns)


def predictions_frame(sweep: str, store: Path | None, where: Mapping[str, Any]) -> tuple["pd.DataFrame", list[str]]:
    """A row for each test item of each run of the chosen settings, and warnings about what is lacking."""
    import pandas as pd

    source = open_results(sweep, store)
    frames = []
    lacking = []
    rows = 0
    read: dict[str, Examples | None] = {}
    for entry in (fold for whole in matching_entries(source, where) for fold in whole.folds or [whole]):
        for run_id in entry.runs:
            if (predictions := source.predictions(run_id)) is None:
                lacking.append(run_id)
                continue
            rows += len(predictions.documents)
            if rows > MAX_ROWS:
                raise InputError(f"that is more than {MAX_ROWS:,} predictions. Name more axes, such as dataset='nips'.")
            block, cell = source.manifest.runs[run_id]
            locations = _locations(source.manifest, run_id)
            key = repr(locations)
            if key not in read:
                is_on_dataset = (locations.get("command") or {}).get("predicts") == "dataset"
                is_here = block.stage in BUILT_IN or (is_on_dataset and predictions.kind != "scores")
                is_here = is_here and None not in locations.values()
                read[key] = _examples_of(source.manifest, run_id) if is_here else None
            frame = _frame(predictions, read[key], run_id)
            params = entry.axes | {"seed": block.params_of(cell).get("seed")}
            taken = {"id", "experiment", *frame.columns}
            names: dict[str, Any] = {"id": run_id, "experiment": entry.experiment.name}
            names |= {f"param_{axis}" if axis in taken else axis: value for axis, value in params.items()}
            frames.append(frame.assign(**names)[[*names, *frame.columns]])
    if not frames:
        raise InputError("no finished run there has predictions. Older runs kept none: `sentlm redo` does them again.")
    warnings = [f"{counted(len(lacking), 'run')} without predictions left out: {some(lacking)}."] if lacking else []
    if None in read.values():
        warnings.append("`text` is empty where the data was read on another machine, or by a stage of your own.")
    return pd.concat(frames, ignore_index=True), warnings
