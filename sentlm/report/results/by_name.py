"""Opens a sweep's results by the name that the user gives: a sweep in a store, or an exported archive."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from sentlm.report.results import archive, stored
from sentlm.report.results.stored import SweepResults
from sentlm.sweep.store import launches
from sentlm.sweep.store.paths import Store
from sentlm.wording import counted, some

if TYPE_CHECKING:
    import pandas as pd

_FACTS = ("seconds", "code", "job", "host")


def open_source(sweep: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> SweepResults:
    if (path := Path(sweep).expanduser()).suffix.lower() == ".zip":
        return archive.read(path)
    opened = Store(store)
    return stored.from_store(opened, launches.latest(opened, os.fspath(sweep)))


def load_results(sweep: str | os.PathLike[str], store: str | os.PathLike[str] | None = None) -> "pd.DataFrame":
    """One row for each finished run of a sweep's experiments, with no selection and no averaging.

    `sweep` is a sweep file, a sweep's name, or an archive from `sentlm export`. `store` defaults to SENTLM_STORE, then
    ./sentlm-store. The columns are `id`, `experiment`, each parameter, each metric, `seconds`, `code`, `job` and
    `host`. A parameter or metric whose name is taken gets the prefix `param_` or `metric_`.
    """
    import pandas as pd

    found = open_source(sweep, store)
    if found.damaged:
        count = counted(len(found.damaged), "damaged result file")
        warnings.warn(f"{count} left out: {some(found.damaged)}", stacklevel=2)
    parts: dict[str, list[dict[str, object]]] = {"": [], "param_": [], "metric_": []}
    for block in found.manifest.experiments:
        for cell, run_id in enumerate(block.ids):
            if run_id in found.summaries and (result := found.read(run_id)):
                parts[""].append(
                    {"id": run_id, "experiment": block.experiment} | {key: result.get(key) for key in _FACTS}
                )
                parts["param_"].append(block.params_of(cell))
                parts["metric_"].append(result["metrics"])
    frames = [pd.DataFrame(parts.pop(""), columns=["id", "experiment", *_FACTS])]
    for prefix, rows in parts.items():
        frame, taken = pd.DataFrame(rows), {name for each in frames for name in each.columns}
        frames.append(frame.rename(columns={name: prefix + name for name in frame.columns if name in taken}))
    own, params, metrics = frames
    return pd.concat([own[["id", "experiment"]], params, metrics, own[list(_FACTS)]], axis=1)
