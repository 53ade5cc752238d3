"""Finds the code that comes with a model. It is run only for an entry that says `trust_remote_code: true`."""

import importlib.util
from pathlib import Path

from sentlm.encoders.folder import read_settings
from sentlm.errors import InputError


def needs_own_code(folder: Path) -> bool:
    """Whether the model names code of its own, and transformers has no package for its type."""
    config = read_settings(folder / "config.json")
    transformers = importlib.util.find_spec("transformers")
    if not (config.get("auto_map") and transformers and transformers.origin):
        return False
    package = str(config.get("model_type")).replace("-", "_")
    return not (Path(transformers.origin).parent / "models" / package).is_dir()


def code_elsewhere(folder: Path) -> tuple[str, str] | None:
    """The repository and one code file of a model that names its classes `owner/name--module.Class`."""
    classes = read_settings(folder / "config.json").get("auto_map") or {}
    named = dict(name.split("--", 1) for name in classes.values() if isinstance(name, str) and "--" in name)
    if len(named) > 1:
        raise InputError(f"its code is in {' and '.join(sorted(named))}. Bring such a model in with `function:`.")
    if not named:
        return None
    [(repository, name)] = named.items()
    module = name.rpartition(".")[0]
    return repository, f"{module}.py"


def lacks_code(folder: Path) -> bool:
    """Whether a module that the model names as its own is not in its folder."""
    classes = read_settings(folder / "config.json").get("auto_map") or {}
    modules = [name.rpartition(".")[0] for name in classes.values() if isinstance(name, str) and "--" not in name]
    return not all((folder / f"{module}.py").is_file() for module in modules)


def code_files(*folders: Path) -> list[Path]:
    """The Python files in these folders."""
    return sorted({path for folder in folders for path in folder.glob("*.py")})
