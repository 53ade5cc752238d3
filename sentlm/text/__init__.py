"""The one way of opening a user's text and tables: a file as people really save it reads like a clean one.

Whatever is broken or ambiguous raises `InputError` with the file, the line and the cause.
"""

from sentlm.text.cells import is_absent, list_in, number
from sentlm.text.delimited import column_key, find_header, read_rows, rows_under, rows_without_header
from sentlm.text.lines import fault, read_lines, read_text, tidy
from sentlm.text.objects import is_one_json_value, parquet_label_names, read_json, read_jsonl, read_parquet

__all__ = [
    "column_key",
    "fault",
    "find_header",
    "is_absent",
    "is_one_json_value",
    "list_in",
    "number",
    "parquet_label_names",
    "read_json",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_rows",
    "read_text",
    "rows_under",
    "rows_without_header",
    "tidy",
]
