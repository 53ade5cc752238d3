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


def _entries(source: SweepResults, where: Mapping[str, Any]) -> "list[Entry]":
    from sentlm.report.analysis import systems
    from sentlm.report.analysis.entries import as_text, experiments_of
    from sentlm.report.analysis.queries import Definitions
    from sentlm.report.analysis.scores import Scores

    experiments = experiments_of(source)
    scores = Scores(source, experiments, Definitions())
    terms = {axis: as_text(value) for axis, value in where.items()}
    points = systems.matching(systems.all_points(experiments, None, scores), terms, scores.axes)
    return [fold for point in points if point.entry for fold in point.entry.folds or [point.entry] if fold.runs]


def _check_files(manifest: Manifest, run_id: str) -> None:
    """Raise if a file that a run read has changed, since its examples may no longer be those that it predicted."""
    for index in manifest.requirements_of(run_id).inputs.values():
        stamps.check_files(manifest.inputs[index].files)


def _locations(manifest: Manifest, run_id: str) -> dict[str, Any]:
    return {name: manifest.inputs[index].location for name, index in manifest.requirements_of(run_id).inputs.items()}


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
    for name, numbers in (("label", predictions.labels), ("predicted", predictions.predicted)):
        columns[name] = np.array(classes, dtype=object)[numbers] if classes else numbers
    return pd.DataFrame(columns | {"correct": predictions.predicted == predictions.labels})


def predictions_frame(sweep: str, store: Path | None, where: Mapping[str, Any]) -> tuple["pd.DataFrame", list[str]]:
    """A row for each test item of each run of the chosen settings, and warnings about what is lacking."""
    import pandas as pd

    from sentlm.predictions import Predictions
    from sentlm.stages.inputs.held_out import held_out_examples

    source = open_results(sweep, store)
    frames = []
    lacking = []
    rows = 0
    read: dict[str, Examples | None] = {}
    for entry in _entries(source, where):
        for run_id in entry.runs:
            try:
                predictions = Predictions.decode(source.read_predictions(run_id) or b"")
            except ValueError:
                lacking.append(run_id)
                continue
            rows += len(predictions.documents)
            if rows > MAX_ROWS:
                raise InputError(f"that is more than {MAX_ROWS:,} predictions. Name more axes, such as dataset='nips'.")
            block, cell = source.manifest.runs[run_id]
            locations = _locations(source.manifest, run_id)
            key = repr(locations)
            if key not in read:
                is_here = block.stage in BUILT_IN and None not in locations.values()
                if is_here:
                    _check_files(source.manifest, run_id)
                read[key] = held_out_examples(locations) if is_here else None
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
