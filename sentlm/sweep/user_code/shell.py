"""Reads shell scripts as far as freezing needs: the words that may name files, and the copy that a job runs."""

import os
import re
import shlex
import zlib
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
_OWN_PATH = re.compile(r"\$(?:0|(\{)0(?![\w]))")
_SOURCE_PATH = re.compile(r"\$(?:BASH_SOURCE\b|(\{)BASH_SOURCE(?:\[0\]|(?![\w\[])))")
_TOKEN = re.compile(
    r"""\\.|\$\(|<<<|<<-?[ \t]*(['"]?)([A-Za-z_]\w*)\1|(?<![^\s;])\#[^\n]*|PYTHONPATH=|['"()\n]""", re.DOTALL
)
_WRITES = re.compile(
    r"""(?:>|\btee(?: -a)?[ \t]|\bsed -i[^\n|;&]*[ \t]|\b(?:cp|mv) [^\n|;&]*[ \t])"""
    r"""[ \t]*"?([\w./-]+)"?(?=[ \t]*(?:$|[|;&<]|2>))""",
    re.MULTILINE,
)
_MASK = "\0"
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
    return {_file_name(match["word"]) for match in _CALL.finditer(_masked(text)[0])}


def _file_name(word: str) -> str:
    return word.rstrip('"').rpartition("/")[2].lstrip('"')


def written(text: str) -> set[str]:
    """The files that a script plainly writes, as with `>` or `sed -i`."""
    code, _ = _masked(text)
    return {name for name in _WRITES.findall(code) if not name.startswith("/dev/")}


def _masked(text: str) -> tuple[str, list[str]]:
    """A script with a mark in place of each piece that is text and not code, and those pieces.

    They are comments, here-documents, what stands in single quotes, and `PYTHONPATH=` inside double quotes.
    """
    code, pieces = [], []
    opened: list[str] = []  # the quotes and parentheses that are open
    endings: list[str] = []  # of the here-documents that start on the next line
    position = 0
    while token := _TOKEN.search(text, position):
        start, end, in_quotes = token.start(), token.end(), opened[-1:] == ['"']
        literal_from = None
        if token[0] == "$(" or (token[0] == "(" and not in_quotes):
            opened.append("(")
        elif (token[0] == '"' and in_quotes) or (token[0] == ")" and opened[-1:] == ["("]):
            opened.pop()
        elif token[0] == '"':
            opened.append('"')
        elif in_quotes:
            is_assignment = token[0] == "PYTHONPATH=" and text[start - 1] == '"'
            literal_from = start if token[0] == "PYTHONPATH=" and not is_assignment else None
            end = start + 1 if token[0][0] == "#" else end
        elif token[0] == "'":
            literal_from, end = start, text.find("'", end) + 1 or len(text)
        elif token[0][0] == "#":
            literal_from = start
        elif token[2]:
            endings.append(token[2])
        elif token[0] == "\n" and endings:
            last = re.compile(rf"^[ \t]*{endings[-1]}$", re.MULTILINE).search(text, end)
            literal_from, end, endings = end, last.end() if last else len(text), []
        if literal_from is None:
            code.append(text[position:end])
        else:
            code += [text[position:literal_from], _MASK]
            pieces.append(text[literal_from:end])
        position = end
    return "".join([*code, text[position:]]), pieces


def frozen(text: str, scripts: Collection[str], path: str = "") -> str:
    """The copy of a script that a job runs. It takes itself for `path`, and calls the copies of `scripts`."""

    def located(match: re.Match[str]) -> str:
        if _file_name(match["word"]) not in scripts:
            return match[0]
        return f'{match["before"]}"$(sh "${COPIES}.sh" {match["word"]})"'

    code, pieces = _masked(text)
    code = re.sub(r"\bPYTHONPATH=", f"PYTHONPATH=${STARTUP}:", _CALL.sub(located, code))
    if path:
        source = f"sentlm_source_{zlib.crc32(os.fsencode(path)):x}"
        for pattern, variable in ((_OWN_PATH, "sentlm_0"), (_SOURCE_PATH, source)):
            code = pattern.sub(lambda match, name=variable: f"${{{name}" + "}" * (not match[1]), code)  # type: ignore[misc]
        setting = f'sentlm_0=${{0#"${COPIES}"}} {source}={shlex.quote(path)}; '
        code = re.sub(rf"^[ \t]*(?=[^\s{_MASK}])", lambda match: setting, code, count=1, flags=re.MULTILINE)
    restored = iter(pieces)
    return re.sub(_MASK, lambda match: next(restored, ""), code) + "\n# A frozen copy, made by sentlm.\n"
