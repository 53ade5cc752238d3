"""Writes a report's folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from sentlm import atomic
from sentlm.errors import InputError
from sentlm.report.build import Report
from sentlm.report.escape import markdown
from sentlm.report.render import formats, latex

_WRITTEN = ".written.json"
"""The files of the last report here. Those that the next one lacks are removed, so that none is left stale."""
_OWN = re.compile(r"(tables|figures)/[A-Za-z0-9_][A-Za-z0-9_.+-]*|index\.html")


def _files(report: Report, tables_only: bool) -> Iterator[tuple[str, str | bytes]]:
    whole = [f"# {markdown(report.title)}\n", "".join(f"- {markdown(each.text)}\n" for each in report.notices)]
    for name, table in report.tables.items():
        text = formats.as_markdown(table)
        yield f"tables/{name}.csv", formats.as_csv(table.records)
        yield f"tables/{name}.md", text
        yield f"tables/{name}.tex", latex.as_latex(table)
        whole += [text, f"![{name}](figures/{name}.png)\n" if name in report.charts and not tables_only else ""]
    yield "entries.csv", formats.as_csv(list(formats.entry_records(report.experiments)))
    yield "numbers.tex", latex.macros(report)
    yield "report.md", "\n".join(filter(None, whole))
    yield "report.tex", latex.document(report, figures=not tables_only)
    if tables_only:
        return
    from sentlm.report.render import page

    pictures = {}
    for name, chart in report.charts.items():
        from sentlm.report.render import figures  # matplotlib takes a second to load, and many reports draw nothing

        drawn = figures.draw(chart)
        pictures[name] = drawn["png"]
        yield from ((f"figures/{name}.{ending}", content) for ending, content in drawn.items())
    yield "index.html", page.as_html(report, pictures)


def write(report: Report, folder: Path, *, tables_only: bool = False) -> list[str]:
    """Returns the names of the files, from `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        before, written = atomic.read_json(folder / _WRITTEN), []
        for name, content in _files(report, tables_only):
            atomic.write(folder / name, content.encode() if isinstance(content, str) else content)
            written.append(name)
        for name in before if isinstance(before, list) else ():
            if name not in written and _OWN.fullmatch(str(name)):
                atomic.remove(folder / name)
        atomic.write_json(folder / _WRITTEN, written)
    except OSError as error:
        raise InputError(
            f"cannot write the report in {folder}: {error.strerror}. Choose a folder with --out."
        ) from None
    return written
