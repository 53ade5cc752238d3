"""Which edits to the user's code count as a change, and which do not."""

import subprocess
import textwrap

import pytest

from sentlm.sweep.revisions.judge import changed_parts
from sentlm.sweep.user_code import outline, shell
from sentlm.sweep.user_code.reach import Program, reach, read_file

FILES = {
    "train.py": '''
        """Trains."""
        import argparse, logging
        import tasks
        from lib.model import pool, spare
        from lib import layers

        log = logging.getLogger(__name__)
        RATE = 0.1

        def fit(x):
            parser = argparse.ArgumentParser(description=__doc__)
            parser.add_argument("--x", default=1, help="The x.")
            rows = iter([1, 2])
            pass
            return pool(x) * RATE + layers.dense(x) + tasks.pick("Sts")

        def other():
            import heavy
            return spare()

        if __name__ == "__main__":
            fit(2)
    ''',
    "tasks.py": """
        from sts import StsEval

        def pick(name):
            return eval(name + "Eval")()
    """,
    "sts.py": "class StsEval:\n    score = 1\n",
    "lib/__init__.py": "",
    "lib/model.py": """
        from .norms import norm
        from registry import register

        def pool(x: float):
            return norm(x)

        def spare():
            return 3

        @register
        def plugin():
            return 4

        if __name__ == "__main__":
            pool(5)
    """,
    "lib/norms.py": "def norm(x):\n    return abs(x)\n",
    "lib/layers.py": "def dense(x):\n    return x\n\ndef sparse(x):\n    return 0\n",
    "registry.py": "def register(function):\n    return function\n",
    "heavy.py": "SIZE = 1\n",
    "run.sh": '#!/bin/bash\n# Runs it.\nDIR=$(dirname "$0")\nsource "$DIR/env.sh"\npython "$DIR/train.py" --x 1\n',
    "env.sh": "export A=1\n",
}
FUNCTION, SCRIPT, SHELL = (
    {"targets": ("train:fit",)},
    {"arguments": ("python", "train.py")},
    {"arguments": ("bash", "run.sh")},
)


def changes(project, program, name, old, new, first=None):
    """What an edit changes for a program. `first` is an edit that is made before."""

    def edit(name, old, new):
        path = project.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def parts():
        return reach(Program(folder=str(project.folder), **program), (), read_file, lambda top: None).parts

    for path, text in FILES.items():
        project.write(path, text)
    if first:
        edit(*first)
    before = parts()
    edit(name, old, new)
    return list(changed_parts(before, parts()))


@pytest.mark.parametrize("program", [FUNCTION, SCRIPT, SHELL])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("train.py", "Trains.", "Fits a model."),
        ("train.py", "RATE = 0.1", "RATE  =  (1e-1)  # the rate"),
        ("train.py", "The x.", "Its x."),
        ("train.py", "    pass", "    print(f'x is {x:.2f}', len(str(x)))"),
        ("train.py", "    pass", "    if x % 10 == 0:\n        log.info('at %s', x)"),
        ("train.py", "return spare()", "return -spare()"),
        ("train.py", "def other", "fit.reporting = Reporting(headline=('f1',))\ndef other"),
        ("lib/model.py", "return 3", "return 30"),
        ("lib/model.py", "pool(5)", "pool(6)"),
        ("lib/layers.py", "return 0", "return 1"),
        ("heavy.py", "1", "2"),
        ("run.sh", "# Runs it.", "\n  # Starts it."),
    ],
)
def test_harmless_edits(project, program, name, old, new):
    assert changes(project, program, name, old, new) == []


@pytest.mark.parametrize(
    ("program", "name", "old", "new", "changed"),
    [
        (FUNCTION, "train.py", "0.1", "0.2", "the top level of train.py"),
        (FUNCTION, "train.py", "default=1", "default=1.0", "fit() in train.py"),
        (FUNCTION, "train.py", "    pass", "    print(sum(rows))", "fit() in train.py"),
        (FUNCTION, "train.py", "    pass", "    print(*rows)", "fit() in train.py"),
        (FUNCTION, "train.py", "    pass", "    print(x, file=rows)", "fit() in train.py"),
        (FUNCTION, "lib/model.py", "x: float", "x: int", "pool() in lib/model.py"),
        (FUNCTION, "lib/model.py", "return 4", "return 5", "plugin() in lib/model.py"),
        (FUNCTION, "lib/norms.py", "abs(x)", "x", "norm() in lib/norms.py"),
        (FUNCTION, "lib/norms.py", "abs(x)", "abs(x", "the top level of lib/norms.py"),
        (FUNCTION, "lib/layers.py", "return x", "return -x", "dense() in lib/layers.py"),
        (FUNCTION, "sts.py", "1", "2", "StsEval in sts.py"),
        (SCRIPT, "train.py", "fit(2)", "fit(3)", "the main block of train.py"),
        (
            {"arguments": ("torchrun", "-m", "lib.model")},
            "lib/model.py",
            "(5)",
            "(6)",
            "the main block of lib/model.py",
        ),
        ({"arguments": ("python", "-c", "import heavy")}, "heavy.py", "1", "2", "the top level of heavy.py"),
        (SHELL, "lib/norms.py", "abs(x)", "x", "norm() in lib/norms.py"),
        (SHELL, "env.sh", "A=1", "A=2", "env.sh"),
        (SHELL, "run.sh", "--x 1", "--x 2", "run.sh"),
    ],
)
def test_edits_that_count(project, program, name, old, new, changed):
    assert changes(project, program, name, old, new) == [changed]


@pytest.mark.parametrize(
    ("first", "name", "old", "new"),
    [
        (("train.py", "layers.dense(x)", "getattr(layers, x)(x)"), "lib/layers.py", "return 0", "return 1"),
        (("train.py", "layers.dense(x)", "layers.__dict__[x](x)"), "lib/layers.py", "return 0", "return 1"),
        (("train.py", "    pass", "    globals()[x]()"), "train.py", "return spare()", "return 0"),
        (("train.py", "    pass", "    hydra.utils.instantiate(x)"), "lib/layers.py", "return 0", "return 1"),
        (("train.py", "    pass", "    docopt(__doc__)"), "train.py", "Trains.", "Usage: train"),
        (("train.py", "    pass", "    subprocess.run(['python', 'heavy.py'])"), "heavy.py", "1", "2"),
        (("run.sh", "--x 1", '--x 1 > "$1"'), "train.py", "    pass", "    print(x)"),
    ],
)
def test_what_may_be_reached_in_a_way_that_cannot_be_followed_counts(project, first, name, old, new):
    assert changes(project, SHELL, name, old, new, first)


def test_a_digest_is_the_same_under_every_python():
    """Ids rest on it. The value was taken under Python 3.11, and is the same under 3.14."""
    source = (
        textwrap.dedent(FILES["train.py"]) + "def f(a, /, *b, c: int = 1):\n    return f'{a!r:>{c}}{b}', b'', ...\n"
    )
    assert outline.digest(source.encode()) == "f4009cf589491959"


@pytest.mark.parametrize("program", ["bash", "sh"])
def test_the_frozen_copy_of_a_shell_script_prints_what_the_original_does(project, program):
    text = """
        echo "a b" | awk '{print $0}'
        echo "running inner.sh from $(cd "$(dirname "$0")" && pwd) and ${0%/*}"
        HERE=$(dirname $0); . "$HERE/inner.sh"
        # It's $0.
        S=$0; echo "$S ${BASH_SOURCE:-$0} $(echo "c # d" | awk '{print $0}')"
        cat <<'EOF'
        sh inner.sh, it's PYTHONPATH=$0
        EOF
        echo "a, PYTHONPATH=b"
        if true; then sh $HERE/inner.sh 'x y' && echo done; fi
    """
    original = project.write("project/run.sh", text)
    inner = project.write("project/inner.sh", 'echo "inner $1"\n')
    expected = subprocess.check_output([program, original], text=True)
    for path in (original, inner):
        project.write(f"copies{path}", shell.frozen(path.read_text(), {"inner.sh"}, str(path)))
    project.write("copies.sh", shell.LOCATE)
    inner.write_text("echo edited")
    environment = {shell.COPIES: str(project.folder / "copies"), "PATH": "/usr/bin:/bin"}
    assert (
        subprocess.check_output([program, f"{project.folder}/copies{original}"], text=True, env=environment) == expected
    )
