"""The files of a report, as pdflatex, a browser and a spreadsheet read them."""

import csv
import html
import io
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from sentlm.report import escape
from sentlm.report.render import figures, output
from tests.report import planted
from tests.report.drawn import label_faults, type_sizes
from tests.report.papers import compiled
from tests.support import Project, require

NAMES = [
    "a_b 50% & #1",
    "<script>document.title='hacked'</script>",
    "=1+2",
    r"\input{none} $x^2$ ~|",
    "[a] *b* --c",
    "naïve 中 😀",
    "two\nlines\x1b[2J",
]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The folder of a report in which every name is awkward. Scores fall from 100 to 9, so text would sort wrongly."""

    def answer(_, model, **params):
        return {"test <b>_%": [100, 20, 9, 55, 31, 40, 12][NAMES.index(model)] + params.get("seed", 0)}

    study = planted.Study(Project(tmp_path_factory.mktemp("awkward")))
    experiments = {"../=fit_#1": {"stage": "cells:fit", "grid": {"model": NAMES}, "repeats": 2}}
    study.plant(answer, **experiments, look={"grid": {"model": NAMES}})
    output.write(study.report(), study.project.folder / "out")
    return study.project.folder / "out"


@pytest.fixture(scope="module")
def paper_folder(paper, tmp_path_factory):
    """The paper's report, and each figure's labels that are cut or that overlap."""
    faults, save = [], Figure.savefig

    def checked(figure, stream, **options):
        save(figure, stream, **options)
        if options["format"] == "png":
            faults.append(label_faults(figure))

    folder = tmp_path_factory.mktemp("paper-report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", checked)
        output.write(paper, folder)
    return folder, faults


@pytest.fixture(scope="module")
def lone_page(paper_folder, tmp_path_factory):
    return Path(shutil.copy(paper_folder[0] / "index.html", tmp_path_factory.mktemp("alone")))


@pytest.fixture
def papers_page(browser, lone_page):
    """The paper's page, open as a co-author has it: alone in a folder, with no network."""
    if browser.run("return location.href.split('#')[0]") != lone_page.as_uri():
        browser.open(lone_page)
    yield browser
    browser.run("document.querySelector('dialog').close(); document.querySelector('h1').style.width = ''")


def test_the_papers_latex_compiles(paper_folder):
    text = compiled(paper_folder[0])
    assert "54.29" in text and "does not hold" in text and "standard deviation across 2 datasets" in text


def test_a_table_and_its_macros_go_into_a_two_column_paper(paper_folder):
    folder = paper_folder[0]
    (folder / "mine.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\input{numbers}\begin{document}"
        r"Ours \BertNips, theirs \sentlm{table4/nips/Sentence-paper}, "
        r"rho \sentlm{figure8/rougeL/NLI-gen}.\input{tables/table4}\end{document}"
    )
    assert "Ours 55.00, theirs 54.29, rho 1.00." in compiled(folder, "mine.tex")


def test_figures_are_a_column_wide_at_the_footnote_size_with_no_label_cut_or_overlapping(paper, paper_folder):
    folder, faults = paper_folder
    assert faults == [[]] * len(paper.all_charts)
    for name in paper.charts:
        assert b"/MediaBox [ 0 0 218.16 " in (folder / f"figures/{name}.pdf").read_bytes()
        assert type_sizes((folder / f"figures/{name}.pdf").read_bytes()) == {9}
        assert (folder / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert figures.draw(paper.charts["figure5"])["pdf"] == (folder / "figures/figure5.pdf").read_bytes()


def test_the_papers_page_works_offline(paper, papers_page):
    script = """
        document.querySelector('[data-key="table4/nips/Sentence"]').click();
        return {
          figures: [...document.images].filter((image) => image.naturalWidth > 700).length,
          fetched: performance.getEntriesByType("resource").length,
          completeness: document.getElementById("completeness").innerText,
          trace: document.querySelector("dialog[open]").innerText,
          overflow: document.documentElement.scrollWidth > innerWidth,
        };"""
    found = papers_page.run(script)
    assert (found["figures"], found["fetched"], found["overflow"]) == (len(paper.all_charts), 0, False)
    assert "1,800 of 1,800" in found["completeness"]
    runs = paper.numbers["table4/nips/Sentence"].point.entry.runs
    assert all(part in found["trace"] for part in (*runs, "lr=2e-5", "sha256:planted", "sentlm trace paper"))
    assert "Tried lr: 1e-5, 2e-5, 3e-5" in found["trace"]


def test_the_page_opens_with_completeness_and_the_findings(paper, papers_page):
    papers_page.resize(1280)
    script = (
        "return ['status', 'findings'].map((id) => document.getElementById(id)).map((e) => [e.innerText, e.offsetTop])"
    )
    (status, _), (findings, top) = papers_page.run(script)
    runs = len(paper.source.manifest.runs)
    assert f"The sweep is complete: {runs:,} of {runs:,} runs finished. No warnings." in status
    assert top < 200 and re.search("holds.? CLS before the pooler beats CLS after it", findings)
    menu = papers_page.run(
        "return [...document.querySelectorAll('nav a')].map((a) => [a.innerText, a.scrollWidth <= a.clientWidth])"
    )
    assert len(dict(menu)) == len(menu) > len(paper.tables) and all(whole for _, whole in menu)


def test_a_lone_page_gives_each_tables_files_and_each_figures_pdf(paper, paper_folder, papers_page, tmp_path):
    for name in ("tables/table4.tex", "tables/table4.csv", "figures/figure2.pdf", "appendix/compute.tex"):
        wanted = name.replace("appendix/", "appendix_").rpartition("/")[2]
        saved = papers_page.download(f'a[download="{wanted}"]', tmp_path / "saved")
        assert saved.read_bytes() == (paper_folder[0] / name).read_bytes()
    links = papers_page.run("return document.querySelectorAll('a[download]').length")
    assert links == 3 * len(paper.all_tables) + len(paper.all_charts)


def test_no_trace_is_blank(papers_page):
    script = """
        const buttons = document.querySelectorAll("#x-table3 .number, [id^=x-appendix] tr:first-child .number");
        return [...buttons].map((button) => {
          button.click();
          const dialog = document.querySelector("dialog");
          const runs = [...dialog.querySelectorAll("li")].map((item) => item.firstChild.textContent);
          const found = runs.length ? runs.every((run) => /: -?\\d/.test(run))
            : dialog.textContent.includes("quoted from Sancheti");
          dialog.close();
          return found;
        });"""
    found = papers_page.run(script)
    assert len(found) > 60 and all(found)


OVERFLOWING = """
    const page = document.documentElement, room = page.clientWidth;
    const boxes = [...document.querySelectorAll("main, main *, dialog[open], dialog[open] *")]
        .filter((each) => each.checkVisibility());
    const scrolls = (each) => getComputedStyle(each).overflow !== "visible" &&
        (each.scrollWidth > each.clientWidth + 1 ||
         (each.tagName !== "DIALOG" && each.scrollHeight > each.clientHeight + 1));
    const outside = boxes.filter((each) => each.getBoundingClientRect().right > room + 1 || scrolls(each));
    return [page.scrollWidth > room, outside.slice(0, 3).map((each) => each.outerHTML.slice(0, 120))];"""


def test_the_page_and_its_trace_fit_a_phone_and_nothing_scrolls_inside(papers_page):
    papers_page.unfold()
    for width in (1280, 390):
        papers_page.resize(width)
        assert papers_page.run(OVERFLOWING) == [False, []]
    papers_page.run("""document.querySelector('[data-key="table4/nips/Sentence"]').click()""")
    assert papers_page.run(OVERFLOWING) == [False, []]
    papers_page.run("document.querySelector('h1').style.width = '500px'")
    assert papers_page.run(OVERFLOWING)[0], "the check cannot fail"


def test_a_wide_table_with_long_names_fits_a_phone_and_prints_whole(study, browser, tmp_path):
    grid = {"model": ["m" * 90, *(f"model{n}" for n in range(59))], "task": [f"task{n}" for n in range(24)]}
    scores = {
        (model, task): 1000 + 24 * m + t + 0.25
        for m, model in enumerate(grid["model"])
        for t, task in enumerate(grid["task"])
    }
    study.plant(lambda _, model, task: {"test": scores[model, task]}, fit={"grid": grid, "params": {}})
    output.write(study.report("tables: {wide: {from: fit, rows: model, columns: task}}"), tmp_path / "out")
    browser.open(tmp_path / "out/index.html", width=390)
    browser.unfold()
    assert browser.run(OVERFLOWING) == [False, []]
    assert {f"{score:.2f}" for score in scores.values()} <= set(printed_words(browser, tmp_path))


def printed_words(browser, folder):
    require(shutil.which("pdftotext"), "needs poppler-utils")
    command = ["pdftotext", "-raw", browser.printed(folder / "page.pdf"), "-"]
    return re.findall(r"\d+\.\d+|\w+", subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def test_the_page_sorts_by_number_and_keeps_names_as_text(awkward, browser):
    script = """
        const table = document.querySelector("table.sortable");
        const column = (n) => [...table.tBodies[0].rows].map((row) => row.cells[n].textContent.trim());
        const names = column(0);
        table.rows[2].querySelector("button").click();
        const trace = document.querySelector("dialog").textContent;
        const sorted = [1, 2].map(() => (table.rows[0].cells[1].click(), column(1).map(parseFloat)));
        return {names, sorted, trace, title: document.title};"""
    browser.open(awkward / "index.html", width=390)
    browser.unfold()
    assert browser.run(OVERFLOWING) == [False, []]
    found = browser.run(script)
    assert found["names"] == list(map(escape.one_line, NAMES)) and found["title"] == "study"
    assert NAMES[1] in found["trace"]
    rising = [9.5, 12.5, 20.5, 31.5, 40.5, 55.5, 100.5]
    assert found["sorted"] == [rising[::-1], rising]


def test_the_first_click_puts_the_lowest_loss_on_top_and_a_trace_has_the_fixed_parameters(study, browser, tmp_path):
    study.plant(
        lambda _, model, width: {"test_loss": model}, fit={"grid": {"model": [2, 1, 3]}, "params": {"width": 64}}
    )
    output.write(study.report("tables: {t: {from: fit, rows: model}}"), tmp_path / "out")
    browser.open(tmp_path / "out/index.html")
    script = """
        const table = document.querySelector("table.sortable");
        table.rows[0].cells[1].click();
        table.rows[1].querySelector("button").click();
        return [table.rows[1].cells[0].innerText, document.querySelector("dialog").innerText];"""
    first, traced = browser.run(script)
    assert first == "1" and "Fixed: width=64" in traced


def test_the_papers_page_prints_every_number(paper, papers_page, tmp_path):
    shown = [cell.text for table in paper.all_tables.values() for row in table.rows for cell in row]
    wanted, printed = Counter(re.findall(r"\d+\.\d+", " ".join(shown))), Counter(printed_words(papers_page, tmp_path))
    assert wanted.total() > 3000
    assert dict(wanted - printed) == {}


def test_awkward_names_stay_text_in_latex(awkward):
    text = compiled(awkward)
    assert "50% & #1" in text and "<script>" in text and r"\input{none} $x" in text and "[U+4E2D]" in text


def test_awkward_names_stay_text_in_csv_and_markdown(awkward):
    assert not list(awkward.parent.glob("*fit*"))
    with open(awkward / "tables/fit_-1.csv", newline="") as stream:
        assert [row["model"] for row in csv.DictReader(stream)] == [name.replace("=1", "'=1") for name in NAMES]
    assert "../=fit_#1" in (awkward / "entries.csv").read_text()
    rendered = MarkdownIt().enable("table").render((awkward / "tables/fit_-1.md").read_text())
    assert [html.unescape(cell) for cell in re.findall("<td>([^<]*)</td>", rendered)] == list(
        map(escape.one_line, NAMES)
    )


@given(st.text(alphabet='=+-@\t\r 1.e(a,"\n'))
def test_no_csv_cell_starts_a_formula(text):
    stream = io.StringIO()
    csv.writer(stream).writerow([escape.csv_cell(text), "end"])
    [[cell, _]] = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    assert cell.removeprefix("'") == text
    if cell.lstrip()[:1] in tuple("=+-@"):
        float(cell)


@given(st.text())
def test_latex_is_ascii_with_balanced_braces_and_no_live_special(text):
    bare = re.sub(r"\\([a-zA-Z]+|.)", "", escape.latex(text))
    assert bare.isascii() and bare.count("{") == bare.count("}") and not set(bare) & set("%&#$_^~\n")


def test_a_new_report_removes_its_stale_files_and_no_others(study):
    study.plant(lambda _, model: {"test": model}, fit={"grid": {"model": [1, 2]}})
    folder = study.project.folder / "out"
    output.write(study.report("tables: {old: {from: fit, rows: model}}"), folder)
    (folder / "tables/mine.csv").write_text("kept")
    output.write(study.report("tables: {new: {from: fit, rows: model}}"), folder, tables_only=True)
    assert sorted(path.name for path in folder.glob("tables/*.csv")) == ["mine.csv", "new.csv", "new.shown.csv"]
    assert not (folder / "index.html").exists()
