"""The examples of docs/tables.md. `python -m tests.report.gallery` draws that page's pictures anew."""

import re
import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from sentlm.api.reporting import open_results
from sentlm.report import report_file
from sentlm.report.build import build
from sentlm.report.render import figures, tabular
from tests.report import papers
from tests.support import ROOT, Project

PAGE = ROOT / "docs/tables.md"


def examples():
    """Each report file's text, with the names of the pictures that follow it."""
    sections = re.findall(r"^```yaml\n(.*?)^```$(.*?)(?=^```yaml|\Z)", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return [(text, re.findall(r"pictures/([\w-]+)\.png", after)) for text, after in sections]


def exhibits(folder):
    """By the name of each picture, its table or its chart, from the made-up sweep of the page's examples."""
    project, sweep = Project(folder), str(ROOT / "examples/made_up.yaml")
    project.sentlm("run", sweep, "--workers", 1)
    source, shown = open_results(sweep, project.store), {}
    for text, pictures in examples():
        path = folder / ("names.yaml" if text.startswith("# names.yaml") else "mine.yaml")
        path.write_text(text)
        report = build(source, report_file.load(path)) if pictures else None
        for picture in pictures:
            name = picture.removesuffix("-figure")
            shown[picture] = (report.tables if name == picture else report.charts)[name]
    return shown


def draw(folder):
    for picture, exhibit in exhibits(folder).items():
        drawn = folder / "drawn.png"
        if picture.endswith("-figure"):
            drawn.write_bytes(figures.draw(exhibit)["png"])
            image = ImageOps.scale(Image.open(drawn).convert("RGB"), 0.6, Image.Resampling.LANCZOS)
        else:
            papers.compiled(folder, papers.write_paper(folder, "acl", tabular.as_latex(exhibit)))
            subprocess.run(["pdftoppm", "-r", "120", "-png", "-singlefile", "acl.pdf", "drawn"], cwd=folder, check=True)
            image = Image.open(drawn).convert("RGB")
            image = ImageOps.expand(image.crop(ImageOps.invert(image).getbbox()), 10, "white")
        image.quantize(64 if picture.endswith("-figure") else 16).save(
            PAGE.parent / f"pictures/{picture}.png", optimize=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        draw(Path(scratch))
