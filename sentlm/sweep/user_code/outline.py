"""The outline of a Python file: its top-level parts, each with a digest of what it does and the names that it uses.

A digest leaves out what cannot change a result: comments, docstrings, layout and plain log lines. It is the same under
every version of Python.
"""

import ast
import hashlib
import re
import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

TOP_LEVEL = "the top level"
AS_SCRIPT = "the main block"

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_KNOWN_DECORATORS = frozenset(
    {"cache", "lru_cache", "contextmanager", "dataclass", "total_ordering", "wraps", "no_grad", "inference_mode"}
)
"""These register nothing, so a definition that has them is used only where it is named."""
_LOG_METHODS = frozenset({"debug", "info", "warning", "error", "exception", "critical"})
_LOGGERS = frozenset({"logging", "logger", "log"})
_LOG_MODULES = frozenset({"logging", "sys"})
_PURE_CALLS = frozenset({"len", "str", "repr", "round", "int", "float", "abs", "type", "item", "format"})
"""A log line may call these. `sum` and `join` are not among them, since they can drain an iterator."""
_IMPURE_NODES = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom, ast.Starred, ast.comprehension)
_HELP_KEYWORDS = frozenset({"help", "description", "epilog"})
_HELP_CALLS = frozenset({"add_argument", "ArgumentParser", "option", "Option"})
_IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "str"})
_SPECIAL_NODES = frozenset({ast.Call, ast.JoinedStr, ast.Import, ast.ImportFrom})
_WORD = re.compile(r"[^\W\d]\w*")
_MOST_TEXT_CHARACTERS = 300


class Import(NamedTuple):
    """One name that an import statement binds."""

    module: str
    """With a dot for each level, if it is relative."""
    name: str | None
    """What is taken from the module, in a `from` statement."""
    bound: str


@dataclass
class Part:
    """A top-level function or class, the block under `if __name__ == "__main__"`, or all other top-level statements."""

    digest: str = ""
    names: set[str] = field(default_factory=set)
    """The variables and attributes that it mentions."""
    values: set[str] = field(default_factory=set)
    """Those of them that it uses whole, and not just for one attribute. A module can be handed on in this way."""
    texts: set[str] = field(default_factory=set)
    """Its short string literals, which may name a function or a file."""
    imports: list[Import] = field(default_factory=list)
    is_class: bool = False
    always_counts: bool = False
    """Whether it can take effect without being named."""

    @property
    def mentions(self) -> set[str]:
        """Every name by which it may mean a definition."""
        return self.names.union(*(_WORD.findall(text) for text in self.texts if " " not in text))


def _last_name(node: ast.expr) -> str:
    """`c` for `a.b.c` and for `a.b.c()`."""
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _is_pure(*nodes: ast.AST) -> bool:
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, _IMPURE_NODES) or (isinstance(node, ast.Call) and _last_name(node) not in _PURE_CALLS):
            return False
    return True


def _is_log_call(call: ast.Call) -> bool:
    """Whether a call only shows something on a standard stream or in a log."""
    function, keywords = call.func, {keyword.arg: keyword.value for keyword in call.keywords}
    if isinstance(function, ast.Attribute):
        is_logger = _last_name(function.value).strip("_").lower() in _LOGGERS
        logs = function.attr in _LOG_METHODS or (function.attr == "basicConfig" and "filename" not in keywords)
        shows = is_logger and logs
    else:
        stream = keywords.get("file")
        shows = _last_name(function) == "print" and (
            stream is None or ast.unparse(stream) in ("sys.stdout", "sys.stderr")
        )
    return shows and None not in keywords and _is_pure(*call.args, *keywords.values())


def _only_logs(statement: ast.stmt) -> bool:
    """Whether a statement is a plain log line, or one that only serves such lines."""
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return _is_log_call(call)
        case ast.If(test=test, body=body, orelse=orelse):
            return all(map(_only_logs, [*body, *orelse])) and _is_pure(test)
        case ast.Import(names=aliases):
            return all(alias.name in _LOG_MODULES and not alias.asname for alias in aliases)
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call() as call):
            return name.strip("_").lower() in _LOGGERS and _last_name(call) == "getLogger"
    return False


def _declares_reporting(statement: ast.stmt) -> bool:
    """Whether it sets a stage's `reporting`, which only the report reads."""
    match statement:
        case ast.Assign(targets=[target], value=ast.Call() as call):
            return _last_name(target) == "reporting" and _last_name(call) == "Reporting"
    return False


class _Writer:
    """Writes syntax trees as text to be hashed, and notes in a part the names that they use."""

    def __init__(self, *, with_logs: bool, with_docstrings: bool) -> None:
        self._with_logs, self._with_docstrings = with_logs, with_docstrings
        self._part = Part()
        self._pieces: list[str] = []

    def part(self, statements: list[ast.stmt]) -> Part:
        self._part, self._pieces = Part(), []
        self._write(statements)
        self._part.digest = hashlib.sha256(" ".join(self._pieces).encode()).hexdigest()[:16]
        return self._part

    def _is_left_out(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            return not self._with_docstrings
        if isinstance(statement, ast.Pass) or _declares_reporting(statement):
            return True
        return not self._with_logs and _only_logs(statement)

    def _write(self, node: Any, *, for_attribute: bool = False) -> None:
        """It is called for every node, so it asks for the commonest kinds first."""
        kind: Any = type(node)
        pieces, part = self._pieces, self._part
        if kind is ast.Name or kind is ast.Attribute:
            name = node.id if kind is ast.Name else node.attr
            part.names.add(name)
            if not for_attribute:
                part.values.add(name)
            if kind is ast.Attribute:
                pieces.append(".")
                self._write(node.value, for_attribute=name not in ("__dict__", "__getattribute__"))
            pieces.append(name)
        elif kind is list:
            for item in node:
                if not (isinstance(item, ast.stmt) and self._is_left_out(item)):
                    self._write(item)
        elif kind is ast.Constant:
            pieces.append(ascii(node.value))
            if type(node.value) is str and len(node.value) <= _MOST_TEXT_CHARACTERS:
                part.texts.add(node.value)
        elif isinstance(node, ast.AST):
            fields = self._fields_of(node) if kind in _SPECIAL_NODES else vars(node)
            opening, labels = _labels(kind)
            pieces.append(opening)
            for name, label in labels:
                value = fields.get(name)
                if value is not None and value != []:  # newer versions of Python add empty fields
                    pieces.append(label)
                    self._write(value)
            pieces.append(")")
        else:
            pieces.append(ascii(node))

    def _fields_of(self, node: ast.AST) -> dict[str, Any]:
        """The fields that count of one of the `_SPECIAL_NODES`. An import is noted in the part."""
        fields = vars(node)
        if isinstance(node, ast.Call) and node.keywords and _last_name(node) in _HELP_CALLS:
            return fields | {"keywords": [keyword for keyword in node.keywords if keyword.arg not in _HELP_KEYWORDS]}
        if isinstance(node, ast.JoinedStr):
            return fields | {"values": [value for value in node.values if getattr(value, "value", None) != ""]}
        if isinstance(node, ast.Import):
            for alias in node.names:
                self._part.imports.append(Import(alias.name, None, alias.asname or alias.name.rpartition(".")[2]))
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            self._part.imports += [Import(module, alias.name, alias.asname or alias.name) for alias in node.names]
        return fields


@cache
def _labels(kind: type[ast.AST]) -> tuple[str, list[tuple[str, str]]]:
    """The text that opens a kind of node, and each of its fields that counts with the text that precedes it."""
    return f"({kind.__name__}", [(name, f"{name}=") for name in kind._fields if name not in _IGNORED_FIELDS]


def _is_main_block(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) == "__name__ == '__main__'"
    )


def _by_part(module: ast.Module) -> dict[str, list[ast.stmt]]:
    """The top-level statements of each part. `fit.version = 2` belongs to the function `fit`."""
    parts: dict[str, list[ast.stmt]] = {TOP_LEVEL: []}
    for statement in module.body:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                pass
            case ast.Assign(targets=[ast.Attribute(value=ast.Name(id=name))]) if name in parts:
                pass
            case _:
                name = AS_SCRIPT if _is_main_block(statement) else TOP_LEVEL
        parts.setdefault(name, []).append(statement)
    return parts


def _parts(module: ast.Module, writer: _Writer) -> dict[str, Part]:
    parts = {}
    for name, statements in _by_part(module).items():
        part = parts[name] = writer.part(statements)
        definitions = [statement for statement in statements if isinstance(statement, _DEFINITIONS)]
        decorators = {_last_name(decorator) for definition in definitions for decorator in definition.decorator_list}
        part.is_class = any(isinstance(definition, ast.ClassDef) for definition in definitions)
        part.always_counts = name == TOP_LEVEL or name.startswith("__") or not decorators <= _KNOWN_DECORATORS
    return parts


known: dict[str, dict[str, Part]] = {}
"""The outlines that this process has made, or has loaded from a store, by `key_of`."""


def key_of(source: bytes, *, with_logs: bool) -> str:
    """What names an outline."""
    return hashlib.sha256(source).hexdigest() + " with logs" * with_logs


def outline(source: bytes, *, with_logs: bool = False) -> dict[str, Part]:
    """A Python file's parts, by name. One that cannot be parsed is a single part, which counts by its bytes.

    `with_logs` is for a program whose printed lines are read by another.
    """
    key = key_of(source, with_logs=with_logs)
    if key not in known:
        known[key] = _outline(source, with_logs)
    return known[key]


def _outline(source: bytes, with_logs: bool) -> dict[str, Part]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
        parts = _parts(module, _Writer(with_logs=with_logs, with_docstrings=False))
        if any(not part.names.isdisjoint(("__doc__", "getdoc")) for part in parts.values()):
            parts = _parts(module, _Writer(with_logs=with_logs, with_docstrings=True))
    except (SyntaxError, ValueError, RecursionError):
        return {TOP_LEVEL: Part(hashlib.sha256(source).hexdigest()[:16], always_counts=True)}
    return parts


def digest(source: bytes) -> str:
    """A digest of all that a Python file does."""
    lines = sorted(f"{name} {part.digest}\n" for name, part in outline(source).items())
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]
