"""A leaderboard gives the same scores in every table format."""

import pandas as pd
import pytest

from sentlm.errors import InputError
from sentlm.report.score_files import read_table

ROWS = [{"Model": "bert", "Average": 38.33, "Size": 110, "Licence": "MIT"}, {"Model": "e5", "Average": 61.5}]
MARKDOWN = """# Our leaderboard

| Model | Average | Size | Licence |
|:--|--:|---|---|
| [bert](https://example.org/bert) | 38.33 | 110 | MIT |
| **e5** | **61.5** | - | |
| Total | 99.83 | 110 | |
"""
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.xlsx": lambda frame, path: frame.to_excel(path, startrow=2),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "lines.json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "indented.json": lambda frame, path: frame.to_json(path, orient="records", indent=2),
    **{
        f"{orient}.json": lambda frame, path, orient=orient: frame.to_json(path, orient=orient)
        for orient in ("records", "columns", "index", "split")
    },
    "a.md": lambda frame, path: path.write_text(MARKDOWN),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_rows(tmp_path, name):
    WRITERS[name](pd.DataFrame(ROWS), tmp_path / name)
    table = read_table(tmp_path / name, ["model"])
    assert table.rows == [{"model": "bert", "Average": 38.33, "Size": 110}, {"model": "e5", "Average": 61.5}]
    assert not table.unread


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "records.json"])
def test_a_table_without_the_axis_is_refused(tmp_path, name):
    WRITERS[name](pd.DataFrame(ROWS), tmp_path / name)
    with pytest.raises(InputError, match=r"encoder.*change `axes`"):
        read_table(tmp_path / name, ["encoder"])
