"""Compiles a report's tables in papers of one and two columns."""

import re
import shutil
import subprocess

from tests.support import require

ACL = (
    r"\documentclass[11pt,twocolumn]{article}\usepackage[a4paper,margin=2.5cm,columnsep=0.6cm]{geometry}"
    r"\usepackage[font=small]{caption}"
)
"""The page of ACL's style: two columns of 7.7 cm. It is set in Computer Modern, which is wider than their Times."""
PAPERS = {"acl": ACL} | {f"article{size}": rf"\documentclass[{size}pt]{{article}}" for size in (10, 11, 12)}


def pdflatex(folder, document):
    """What pdflatex prints. It must end well."""
    require(shutil.which("pdflatex") and shutil.which("pdftotext"), "needs texlive-latex-recommended and poppler-utils")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", document]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout


def misfits(printed):
    """Its complaints that something is too wide or too high."""
    return re.findall(r"Overfull .*|Float too large .*", printed)


def compiled(folder, document="report.tex"):
    """The text of the PDF that pdflatex makes, in which everything fits."""
    assert misfits(pdflatex(folder, document)) == []
    command = ["pdftotext", "-layout", document.replace(".tex", ".pdf"), "-"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def write_paper(folder, paper, body):
    """Write a paper that loads only booktabs, and give its file's name."""
    preamble = PAPERS[paper] + r"\usepackage{booktabs}\pagestyle{empty}"
    (folder / f"{paper}.tex").write_text(f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n")
    return f"{paper}.tex"


def in_paper(folder, paper, files):
    """The text of a paper that has these tables."""
    return compiled(folder, write_paper(folder, paper, "\n".join(rf"\input{{{file}}}\clearpage" for file in files)))
