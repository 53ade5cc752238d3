"""The former place of `sentlm.text.tables` and `sentlm.data.benchmark_files`."""

from sentlm.data.benchmark_files import read_by_position, read_sts_benchmark, wrong_count  # noqa: F401
from sentlm.text.tables import BINARY_FORMATS, TableOptions, format_of, is_table, read_table  # noqa: F401
