"""Figures in papers of one and two columns: the size of their type, their own size, and their labels."""

import random
import re
from dataclasses import replace

import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from sentlm.report.analysis.points import Point
from sentlm.report.exhibits.charts import Chart
from sentlm.report.labels import Latex
from sentlm.report.render import figures, lettering, output, ticks
from tests.report import papers
from tests.report.drawn import label_faults, type_sizes

KINDS = ["points", "difference", "correlation", "lines", "heatmap"]
WORDS = [
    "BERT",
    "mean",
    "sentence-transformers/all-MiniLM-L6-v2",
    "fine-tuned",
    "on",
    "WWWWWWWWWWWWWWWW",
    "(NIPS)",
    "$5",
]


@pytest.fixture
def saved(monkeypatch):
    """Each figure that is saved as a PNG: its texts, and its faults."""
    seen, save = [], Figure.savefig

    def checked(figure, stream, **options):
        save(figure, stream, **options)
        if options["format"] == "png":
            seen.append(
                ([text.get_text() for text in figure.findobj(Text) if text.get_visible()], label_faults(figure))
            )

    monkeypatch.setattr(Figure, "savefig", checked)
    return seen


def chart_of(kind, panels, rows, columns, size=100.0, **words):
    draw, has_intervals = random.Random(0), kind in ("difference", "correlation")
    points = {}
    for spot in ((p, r, c) for p in range(len(panels)) for r in range(len(rows)) for c in range(len(columns))):
        value = draw.uniform(-0.8, 0.8) * (1 if kind == "correlation" else size)
        interval = (value - abs(value) / 5, value + abs(value) / 5) if has_intervals else None
        points[spot] = Point(axes={}, value=value, sd=size / 50, interval=interval)
    words = {"unit": "Accuracy (%)", "note": "A note.", "row_axis": "Encoder", "column_axis": "Layer"} | words
    layout = {"panels": panels, "short_panels": panels, "rows": rows, "columns": columns, "points": points}
    return Chart(kind=kind, doubtful={(0, 0, 0)}, **layout, **words)


def random_chart(seed):
    draw, kind = random.Random(seed), KINDS[seed % len(KINDS)]

    def labels(*counts):
        most = draw.choice([0, 1, 2, 6])
        return [" ".join([*draw.choices(WORDS, k=draw.randint(0, most)), str(n)]) for n in range(draw.choice(counts))]

    columns = [""] if kind in ("difference", "correlation") else labels(1, 3, 9)
    words = {key: labels(1)[0] for key in ("unit", "row_axis", "column_axis")} | {"note": " ".join(labels(3, 12))}
    return chart_of(kind, labels(1, 2, 3), labels(1, 4, 12), columns, draw.choice([1e-6, 1, 100, 1e9]), **words)


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 25))])
def test_any_figure_fits_a_column_at_the_footnote_size_with_no_label_cut_or_overlapping(seed, saved):
    chart = random_chart(seed)
    pdf = figures.draw(chart)["pdf"]
    pages = re.findall(rb"/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]", pdf)
    assert type_sizes(pdf) == {9} and len(pages) == figures.page_count(chart)
    assert all(float(wide) <= 7.7 / 2.54 * 72 and float(high) <= 6.5 * 72 for wide, high in pages)
    assert saved[0][1] == []


def test_a_figure_too_high_for_a_page_goes_on_over_several_and_latex_scales_none(study):
    models = [f"model{number:02}" for number in range(60)]
    study.plant(lambda _, model: {"test": int(model[5:])}, fit={"grid": {"model": models}})
    folder = study.project.folder / "out"
    output.write(study.report("figures: {f: {from: fit, rows: model}}"), folder)
    pictures = re.findall(r"\\includegraphics.*?\{figures/f.pdf\}", (folder / "report.tex").read_text())
    assert pictures == [rf"\includegraphics[page={page}]{{figures/f.pdf}}" for page in (1, 2)]
    body = "".join(rf"\begin{{figure}}{picture}\caption{{{'A caption. ' * 20}}}\end{{figure}}" for picture in pictures)
    for paper, preamble in papers.PAPERS.items():
        (folder / "mine.tex").write_text(rf"{preamble}\usepackage{{graphicx}}\begin{{document}}{body}\end{{document}}")
        text = papers.compiled(folder, "mine.tex")
        assert sorted(re.findall(r"model\d+", text)) == models and "Part 2 of 2." in text, paper
        widths = re.findall(r"Requested size: ([\d.]+)pt", (folder / "mine.log").read_text())
        assert [float(width) for width in widths] == pytest.approx([3.03 * 72.27] * 2, abs=0.01)


def test_a_wide_heat_map_wraps_its_columns_and_keeps_its_numbers(saved):
    chart = chart_of("heatmap", [""], ["BERT", "SBERT"], [str(layer) for layer in range(13)])
    figures.draw(replace(chart, doubtful=set()))
    [(texts, faults)] = saved
    assert {f"{point.value:.1f}".replace("-", "\N{MINUS SIGN}") for point in chart.points.values()} | set(
        chart.columns
    ) <= set(texts)
    assert texts.count("SBERT") == 2 and faults == []


def test_a_heat_map_with_no_room_for_numbers_gives_their_range(saved):
    chart = chart_of("heatmap", [""], ["BERT"], [str(layer) for layer in range(40)])
    figures.draw(chart)
    [(texts, faults)], values = saved, [point.value for point in chart.points.values()]
    assert f"Accuracy (%), from {min(values):.1f} to {max(values):.1f}" in texts and "?" in texts and faults == []


def test_long_labels_wrap_whole_and_the_longest_keep_their_end():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    assert lettering.wrap(name, 1.3) == "sentence-transformers/\nall-MiniLM-L6-v2"
    assert lettering.wrap(f"{name} at step 200", 1.3, 1).endswith("step 200")
    assert lettering.wrap(Latex("a + b of the model", "$a + b$ of the model"), 0.7) == "$a + b$ of the\nmodel"


@pytest.mark.parametrize("limits", [(-1.2, 1.2), (51.02, 51.09), (0.0, 3e-7), (1e9, 4e9), (-260.0, -249.0), (0.1, 0.9)])
def test_the_label_of_a_tick_is_its_number(limits):
    scale = ticks.scale(limits, 1.5)
    assert len(scale.ticks) > 1
    assert [float(label.replace("\N{MINUS SIGN}", "-")) for label in scale.labels] == pytest.approx(scale.ticks, 1e-9)


def test_the_label_check_can_fail():
    figure = Figure()
    for x, word in ((0.5, "one"), (0.5, "other"), (0.99, "outside")):
        figure.text(x, 0.5, word)
    for x, word in ((0.2, "slanted"), (0.21, "close"), (0.26, "apart")):
        figure.text(x, 0.2, word, rotation=45, ha="right", rotation_mode="anchor")
    assert label_faults(figure) == [("other", "one"), "outside", ("close", "slanted")]
