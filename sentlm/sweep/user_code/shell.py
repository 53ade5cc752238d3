"""Reads shell scripts as far as freezing needs: the words that may name files, and the copy that a job runs."""

import re
from collections.abc import Collection

COPIES = "SENTLM_COPIES"
"""The variable that holds the folder of frozen copies. A copy's path is that, followed by the original's."""
STARTUP = "SENTLM_STARTUP"
"""The variable that holds what must stay on PYTHONPATH."""
LOCATE = """d=$(cd "$(dirname "$1")" 2>/dev/null && pwd -P)
copy="$SENTLM_COPIES$d/${1##*/}"
if [ -f "$copy" ] && [ ! -L "$copy" ] && ! cmp -s "$copy" "$1"; then echo "$copy"; else echo "$1"; fi
"""
"""A script that prints the path from which to run a file: its frozen copy, unless that is the same."""

_SHEBANG = re.compile(rb"#![^\n]*\b(ba|da|z|k)?sh\b")
_EXPANSION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$\{[^}]*\}|\$\w+")
_SEPARATORS = re.compile(r"[\s;&|<>()=:]+")
_RUNNER = r"(?:then|do|else|if|exec|time|srun|bash|sh|source|Rscript|perl|julia|(?<!\S)\.)[ \t]"
_WORD = r"""(?:"[^"\n]*"|\$\([^)\n]*\)|[^\s;&|<>()"'=#])+"""
_CALL = re.compile(
    rf"(?P<before>(?:^|[;&|]|(?<![\w.]){_RUNNER})[ \t]*(?:-\w+[ \t]+)*)(?!{_RUNNER})(?P<word>{_WORD})(?=[\s;&|)]|$)",
    re.MULTILINE,
)
"""A word in the place of a command, or of the script that an interpreter is given."""
_OWN_PATH = r"\$(?:0\b|\{0\})"
_SOURCE_PATH = r"\$(?:BASH_SOURCE\b|\{BASH_SOURCE(?:\[0\])?\})"
_READS_OUTPUT = re.compile(r"[|>`]|\$\((?!dirname|cd|pwd)")


def is_shell(name: str, content: bytes) -> bool:
    """Whether a file is a shell script, by its name or its first line."""
    return name.endswith((".sh", ".bash")) or bool(_SHEBANG.match(content))


def is_text_flag(program: str, argument: str) -> bool:
    """Whether an argument says that the next is a script's text, as in `bash -c TEXT`."""
    return program.endswith("sh") and bool(re.fullmatch(r"-[a-z]*c", argument))


def statements(text: str) -> list[str]:
    """A script's lines, without comment lines, blank lines and indentation. Its first line may name its shell."""
    lines = [line.strip() for line in text.replace("\\\n", " ").splitlines()]
    return [line for number, line in enumerate(lines) if line and (line[0] != "#" or line[:2] == "#!" * (number == 0))]


def words(text: str) -> list[str]:
    """A script's words. A leading variable is dropped, so that `"$DIR/train.py"` gives `train.py`."""
    plain = _EXPANSION.sub(lambda match: " " + match[0].strip("$()`") + " \0" if "(" in match[0] else "\0", text)
    split = _SEPARATORS.split(plain.replace('"', "").replace("'", ""))
    return [word for word in (word.removeprefix("\0/") for word in split) if word and "\0" not in word]


def reads_output(text: str) -> bool:
    """Whether a script may use what a Python program prints."""
    return any(
        _READS_OUTPUT.search(line) for line in statements(text) if re.search(r"python|\.py\b|^exec |^[})]", line)
    )


def called(text: str) -> set[str]:
    """The names, without folders, of what a script calls. `frozen` makes it call the copies of such files."""
    return {_file_name(match["word"]) for match in _CALL.finditer(text)}


def _file_name(word: str) -> str:
    return word.rstrip('"').rpartition("/")[2].lstrip('"')


def frozen(text: str, scripts: Collection[str]) -> str:
    """The copy of a script that a job runs. It takes itself for the original, and calls the copies of these scripts."""

    def located(match: re.Match[str]) -> str:
        if _file_name(match["word"]) not in scripts:
            return match[0]
        return f'{match["before"]}"$(sh "${COPIES}.sh" {match["word"]})"'

    own, source = f'${{0#"${COPIES}"}}', f'${{BASH_SOURCE[0]#"${COPIES}"}}'
    lines = []
    for line in _CALL.sub(located, text).split("\n"):
        if re.search(r"dirname|realpath|readlink|BASH_SOURCE", line) and "awk" not in line:
            line = re.sub(_SOURCE_PATH, source, re.sub(_OWN_PATH, own, line))
        line = line.replace("${0%/*}", f'$(dirname "{own}")').replace("${BASH_SOURCE[0]%/*}", f'$(dirname "{source}")')
        lines.append(re.sub(r"\bPYTHONPATH=", f"PYTHONPATH=${STARTUP}:", line))
    return "\n".join([*lines, "# A frozen copy, made by sentlm.", ""])
