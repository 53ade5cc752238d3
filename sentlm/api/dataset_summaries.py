"""Each dataset's size beside the paper's Table 3, and whatever a user should know before training."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sentlm.api.planning import catalogue_of, data_folder
from sentlm.data.datasets.known import KNOWN
from sentlm.data.records import SPLITS
from sentlm.errors import InputError, unknown
from sentlm.stages.inputs.datasets import (
    class_warnings,
    dataset_base,
    dataset_folds,
    dataset_input,
    dataset_names,
    dataset_summary,
    dataset_task,
    entry_name,
    without_size,
)
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.plan import sweep_file
from sentlm.sweep.store.paths import Store
from sentlm.utils import shipped

FIGURES = (*SPLITS, "max_sentences", "mean_sentences")


def _words(value: Any) -> Iterator[str]:
    """Every text in a sweep's experiments. A task such as `corpus/SP/nips` names a dataset by its end."""
    if isinstance(value, str):
        yield value.rpartition("/")[2] if value.startswith("corpus/") else value
    elif isinstance(value, dict):
        yield from _words(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)


def _chosen(arguments: list[str], store: Path | None, data: Path | None) -> tuple[Catalogue, list[str]]:
    """The datasets that the arguments mean, and the catalogue that has them."""
    overrides = [argument for argument in arguments if "=" in argument]
    names = [argument for argument in arguments if "=" not in argument]
    only_datasets = not names or without_size(names[0]) in KNOWN
    if only_datasets and not overrides:
        opened = Store(store)
        return Catalogue(store=opened, base=Path.cwd(), data=data_folder(opened.root, data)), names or list(KNOWN)
    try:
        shipped.find("sweeps", names[0] if names else "")
    except InputError as error:
        if only_datasets:
            raise InputError(f"an override needs a sweep: sentlm data paper {' '.join([*overrides, *names])}") from None
        if Path(names[0]).suffix or "/" in names[0]:
            raise error from None
        raise unknown("dataset or sweep", names[0], dict.fromkeys([*KNOWN, *shipped.names("sweeps")])) from None
    sweep = sweep_file.load(names[0], overrides)
    catalogue = catalogue_of(sweep, Store(store), data, download=False)
    used = dict.fromkeys([*catalogue.datasets, *_words(sweep.definition["experiments"])])
    chosen = [word for name in dataset_names(catalogue) for word in used if name == entry_name(catalogue, word)]
    return catalogue, names[1:] or chosen


def _warnings(summary: dict[str, Any], paper: dict[str, int] | None) -> Iterator[str]:
    if paper and any(summary[split] != paper[split] for split in SPLITS):
        here, there = (" / ".join(f"{sizes[split]:,}" for split in SPLITS) for sizes in (summary, paper))
        yield f"has {here} examples, and the paper {there}: scores will not compare exactly."
    for warning in class_warnings(summary):
        yield f"may not be a task of classes: {warning}."


def _describe(catalogue: Catalogue, name: str) -> dict[str, Any]:
    known = KNOWN.get(dataset_base(catalogue, name))
    paper = dict(zip(FIGURES, known.paper, strict=True)) if known and known.paper else None
    summary = dataset_summary(catalogue, name)
    return {
        "name": name,
        "task": dataset_task(catalogue, name),
        **(summary or {}),
        "paper": paper,
        "missing": dataset_input(catalogue, name).missing,
        "warnings": list(_warnings(summary, paper)) if summary else [],
    }


def describe(arguments: list[str], store: Path | None, data: Path | None) -> list[dict[str, Any]]:
    """A row for each dataset or fold. The arguments are datasets' names, or a sweep with any overrides."""
    catalogue, chosen = _chosen(arguments, store, data)
    names = (fold for name in chosen for fold in dataset_folds(catalogue, name) or [name])
    return [_describe(catalogue, name) for name in dict.fromkeys(names)]
