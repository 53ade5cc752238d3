"""Writes a report's folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from sentlm.errors import InputError
from sentlm.report.build import Report
from sentlm.report.escape import markdown
from sentlm.report.render import formats, latex, tabular
from sentlm.utils import atomic

_WRITTEN = ".written.json"
"""The files of the last report here. Those that the next one lacks are removed, so that none is left stale."""
_OWN = re.compile(r"(tables|figures|appendix)/[A-Za-z0-9_][A-Za-z0-9_.+-]*|index\.html")


def _files(report: Report, tables_only: bool) -> Iterator[tuple[str, str | bytes]]:
    whole = [f"# {markdown(report.title)}\n", "".join(f"- {markdown(notice.text)}\n" for notice in report.notices)]
    downloads: dict[str, dict[str, bytes]] = {}
    for name, table in report.all_tables.items():
        texts = {"csv": formats.as_csv(table.records), "shown.csv": formats.as_shown_csv(table)}
        texts |= {"md": formats.as_markdown(table), "tex": tabular.as_latex(table)}
        downloads[name] = {ending: text.encode() for ending, text in texts.items()}
        yield from ((f"{latex.path_of(name, 'tables')}.{ending}", text) for ending, text in texts.items())
        whole.append(texts["md"])
        if name in report.all_charts and not tables_only:
            whole.append(f"![{name}]({latex.path_of(name, 'figures')}.png)\n")
    yield "entries.csv", formats.as_csv(list(formats.entry_records(report.experiments)))
    yield "numbers.tex", latex.macros(report)
    yield "report.md", "\n".join(filter(None, whole))
    yield "report.tex", latex.document(report, figures=not tables_only)
    if tables_only:
        return
    from sentlm.report.render import page

    for name, chart in report.all_charts.items():
        from sentlm.report.render import figures  # matplotlib takes a second to load, and many reports draw nothing

        drawn = figures.draw(chart)
        downloads[name] |= drawn
        yield from ((f"{latex.path_of(name, 'figures')}.{ending}", content) for ending, content in drawn.items())
    yield "index.html", page.as_html(report, downloads)


def write(report: Report, folder: Path, *, tables_only: bool = False) -> list[str]:
    """Write a report's files, and give their names from `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        before = atomic.read_json(folder / _WRITTEN)
        if not isinstance(before, list):
            before = []
        written = []
        for name, content in _files(report, tables_only):
            atomic.write(folder / name, content.encode() if isinstance(content, str) else content)
            written.append(name)
        for name in before:
            if name not in written and _OWN.fullmatch(str(name)):
                atomic.remove(folder / name)
        atomic.write_json(folder / _WRITTEN, written)
    except OSError as error:
        raise InputError(
            f"cannot write the report in {folder}: {error.strerror}. Choose a folder with --out."
        ) from None
    return written
