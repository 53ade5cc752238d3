"""Tables in papers of one and two columns, and labels that are LaTeX."""

import random
import re
from operator import itemgetter

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from sentlm.api.reporting import build_report
from sentlm.errors import InputError
from sentlm.report import labels
from sentlm.report.analysis.marks import Mark
from sentlm.report.exhibits.charts import Chart
from sentlm.report.exhibits.tables import Cell, Column, TableBuilder
from sentlm.report.render import figures, formats, output, tabular
from tests.report import gallery, papers, planted
from tests.support import ROOT

every_paper = pytest.mark.parametrize("paper_class", papers.PAPERS)
SMALLER_TYPE = r"resizebox|scalebox|adjustbox|scriptsize|\\tiny|fontsize|longtable"


@pytest.fixture(scope="module")
def study_folder(tmp_path_factory):
    folder, study = tmp_path_factory.mktemp("shipped"), ROOT / "analysis/study"
    report = build_report(str(study / "results.zip"), None, str(study / "findings.yaml"), False)
    output.write(report, folder, tables_only=True)
    return folder


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return gallery.exhibits(tmp_path_factory.mktemp("gallery"))


@every_paper
def test_every_table_of_the_shipped_study_fits(study_folder, paper_class):
    files = sorted(study_folder.glob("*/*.tex"))
    assert len(files) > 30 and not any(re.search(SMALLER_TYPE, file.read_text()) for file in files)
    text = papers.in_paper(study_folder, paper_class, [file.relative_to(study_folder) for file in files])
    assert len(set(re.findall(r"Table (\d+):", text))) == len(files), "the parts of a table have one number"


def test_the_notes_of_a_split_table_stand_under_rows_and_its_first_part_says_where(study_folder):
    written = (study_folder / "appendix/search_space.tex").read_text()
    assert written.count(r"\begin{table*}") == written.count(r"\begin{tabular}") > 2
    assert written.count("The notes follow the last part.") == 2, "once for a narrow page, and once for a wide one"


@every_paper
def test_every_table_of_the_manual_fits(shown, paper_class, tmp_path):
    tables = [exhibit for exhibit in shown.values() if not isinstance(exhibit, Chart)]
    body = "\\clearpage\n".join(map(tabular.as_latex, tables))
    text = papers.compiled(tmp_path, papers.write_paper(tmp_path, paper_class, body))
    assert len(tables) > 8 and "54.50 ± 0.47" in text


def test_the_manual_has_a_picture_of_each_example_and_no_other(shown):
    assert {path.stem for path in (ROOT / "docs/pictures").iterdir()} == shown.keys()
    assert figures.draw(shown["labelled-figure"])["pdf"]


def test_the_manuals_first_two_tables_take_fifteen_lines_and_the_first_is_the_papers_table_4(paper_store, tmp_path):
    (levels, _), (main, _) = gallery.examples()[:2]
    assert len(levels.splitlines()) <= 15 and len(main.splitlines()) <= 15
    (tmp_path / "mine.yaml").write_text(levels.replace("tiny", "bert"))
    table = planted.report_of(paper_store, "paper", tmp_path / "mine.yaml").tables["levels"]
    for paper_class in ("acl", "article11"):
        text = papers.compiled(tmp_path, papers.write_paper(tmp_path, paper_class, tabular.as_latex(table)))
        names = [" ".join(re.findall(r"[A-Za-z]{2,}", line)) for line in text.split("Table 1")[0].splitlines()]
        assert list(filter(None, names)) == [
            *("Accuracy", "Task Dataset Token Sentence", "SO NIPS", "AAN", "SIND", "ROCStories"),
            *("SSC CSAbstruct", "NLI ANLI"),
        ]


def random_table(seed):
    """A table of any shape, and its numbers, which all differ."""
    draw = random.Random(seed)

    def words(most):
        alphabets = ["etaoinshr", "WMOQ@%", "abc_/=.-012", "éρ&#$"]
        lengths = (draw.choice([2, 5, 9, 9, 14, 60]) for _ in range(draw.randint(1, most)))
        text = " ".join("".join(draw.choices(draw.choice(alphabets), k=length)) for length in lengths)
        return text + draw.choice(["", "", "中文"])

    columns = [Column(words(2), numeric=False, groups=True) for _ in range(draw.randint(0, 4))]
    for _ in range(draw.randint(1, 5)):
        over = tuple(words(3) for _ in range(draw.randint(0, 2)))
        columns += [Column(words(3), over=over, under=draw.choice(["", "4 seeds"])) for _ in range(draw.randint(1, 4))]
    columns += [Column(words(2), numeric=False, prose=True) for _ in range(draw.randint(0, 1))]
    names, numbers, rows = [words(2) for _ in range(3)], [], []
    for row in range(draw.choice([1, 8, 70])):
        cells = []
        for column in columns:
            if column.numeric:
                numbers.append(f"{len(numbers)}.987")
                text = draw.choice(["", "-"]) + numbers[-1] + draw.choice(["", " ± 0.12"])
                marks = frozenset(draw.sample(list(Mark), draw.choice([0, 0, 1, 3])))
                cells.append(Cell(text, 1.0, marks=marks, strong=draw.random() < 0.2, bare=text.split()[0]))
            else:
                cells.append(Cell(words(12 if row else 150) if column.prose else draw.choice(names)))
        rows.append(cells)
    columns = [Column(**vars(column) | {"format": itemgetter(at)}) for at, column in enumerate(columns)]
    notes = [words(draw.choice([5, 300])) for _ in range(draw.randint(0, 3))]
    return TableBuilder().build(f"t{seed}", words(8), rows, columns, notes=notes), numbers


@pytest.fixture(scope="module")
def random_tables():
    return [(tabular.as_latex(table), numbers) for table, numbers in map(random_table, range(12))]


@every_paper
def test_a_table_of_any_shape_fits_and_has_each_number_once(random_tables, paper_class, tmp_path):
    body = "\\clearpage\n".join(written for written, _ in random_tables)
    text = papers.compiled(tmp_path, papers.write_paper(tmp_path, paper_class, body))
    expected = [number for _, numbers in random_tables for number in numbers]
    assert sorted(re.findall(r"\d+\.987", text)) == sorted(expected)


def test_the_check_of_fit_can_fail(tmp_path):
    document = papers.write_paper(tmp_path, "acl", r"\noindent\rule{8cm}{1pt}\begin{table}\rule{1pt}{30cm}\end{table}")
    assert {found.split()[0] for found in papers.misfits(papers.pdflatex(tmp_path, document))} == {"Overfull", "Float"}


def test_a_table_of_thousands_of_rows_does_not_exhaust_the_floats(tmp_path):
    table = TableBuilder().build(
        "t", "T", range(2500), [Column("row", str, numeric=False), Column("twice", lambda n: 2 * n)]
    )
    assert "4,998" in papers.compiled(tmp_path, papers.write_paper(tmp_path, "acl", tabular.as_latex(table)))


def test_a_bare_tabular_goes_into_a_float_of_the_papers_own(study):
    study.plant(lambda _, model, seed: {"test": model + seed}, fit={"grid": {"model": [1, 2]}, "repeats": 2})
    folder = study.project.folder / "out"
    report = study.report(
        "bare: true\ntables: {t: {from: fit, rows: model, title: 50%}, u: {from: fit, rows: model, bare: false}}"
    )
    output.write(report, folder, tables_only=True)
    assert [r"\begin{table}" in (folder / f"tables/{name}.tex").read_text() for name in "tu"] == [False, True]
    own = r"\input{numbers}\begin{table}\centering\input{tables/t}\caption{\sentlmcaption{t}}\end{table}"
    text = " ".join(papers.compiled(folder, papers.write_paper(folder, "acl", own)).split())
    assert "2.500 ± 0.707 Table 1: 50%. Mean ± standard deviation" in text
    assert "Table 1: 50%." in papers.compiled(folder)


LABELLED = r"""
labels:
  model:
    a: {latex: '$F_1$ of \textsc{Bert}~\citep{devlin_2019}'}
    b: {latex: '[\ours]', text: Ours}
    c: '$F_1$ \citep{x}'
headings: {model: {latex: '$\alpha$'}}
figures: {f: {from: fit, rows: model, unit: {latex: '$\hat{y}^2$', text: y squared}}}
"""


def test_only_labels_that_ask_for_it_are_latex(study, monkeypatch):
    study.plant(lambda _, model: {"test": ord(model)}, fit={"grid": {"model": ["a", "b", "c"]}})
    report, folder, drawn = study.report(LABELLED), study.project.folder / "out", set()
    save = Figure.savefig

    def noting_texts(figure, *arguments, **options):
        save(figure, *arguments, **options)
        drawn.update(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", noting_texts)
    output.write(report, folder)
    written = (folder / "tables/f.tex").read_text()
    assert r"$\alpha$ & $\hat{y}^2$" in written and r"$F_1$ of \textsc{Bert}~\citep{devlin_2019} &" in written
    assert r"\$F\_1\$ \textbackslash{}citep\{x\} &" in written
    assert {r"$F_1$ of Bert", "Ours", r"\$F_1\$ \citep{x}", r"$\alpha$", r"$\hat{y}^2$"} <= drawn
    assert formats.as_shown_csv(report.tables["f"]).splitlines()[1:4] == [
        "F₁ of Bert,97.00",
        "Ours,98.00",
        r"$F_1$ \citep{x},99.00",
    ]
    assert "[ours]" in papers.compiled(folder)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"$\Delta\lambda \times 10^{-3}$", "Δλ\N{MULTIPLICATION SIGN}10⁻³"),
        (r"BERT$_{\text{base}}$ \cite[p.~3]{a,b}", "BERT_base"),
        (r"\textbf{Acc.}\ (\%)~$\uparrow$", "Acc. (%) ↑"),
        (r"F\textsubscript{1} \& a\_b", "F₁ & a_b"),
    ],
)
def test_a_labels_plain_text_follows_from_its_latex(source, text):
    assert labels.plain_text(source) == text


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (r"{latex: '\ours'}", r"\\ours has no known plain form. Add `text`"),
        (r"{latex: '50%'}", r"% needs a backslash"),
        (r"{latex: 'F_1'}", "_ belongs between dollar signs"),
        (r"{latex: '$F_1'}", "not in pairs"),
        (r"{latex: '}{'}", "not in pairs"),
        (r"{latex: 'a \\ b'}", "one line"),
        (r"{latex: '\input{notes}', text: a}", r"cannot hold \\input"),
        (r"{tex: a}", "expected a text, or LaTeX"),
    ],
)
def test_latex_that_would_break_a_paper_is_refused_at_its_line(study, label, message):
    study.plant(lambda _, model: {"test": 1}, fit={"grid": {"model": ["a"]}})
    with pytest.raises(InputError, match=f"report.yaml:2: .*{message}"):
        study.report(f"labels:\n  model: {{a: {label}}}")
