"""Where the official SentEval and DiscoEval files lie in a data folder, and where they come from."""

from pathlib import Path

from sentlm.data.download import download, download_folder
from sentlm.probes import discoeval, senteval, transfer
from sentlm.probes.official_files import TaskFiles
from sentlm.probes.tasks import ProbeTask

_TASKS = senteval.TASKS | discoeval.TASKS | transfer.TASKS
OFFICIAL = {name: task.kind for name, task in _TASKS.items()}

REPOSITORIES = {"senteval": "facebookresearch/SentEval", "discoeval": "ZeweiChu/DiscoEval"}
COMMITS = {
    "senteval": "5d6dc117d1ac30357ddaeb7347fb5684e9b87015",
    "discoeval": "262b253b4955c5c754607971cc854a4f3fc77030",
}
RAW_HOST = "https://raw.githubusercontent.com"
_SAMPLES = "derived"


def _toolkit(name: str) -> str:
    return "discoeval" if name in discoeval.TASKS else "senteval"


def read(name: str, files: TaskFiles) -> ProbeTask:
    """An official task's rows, from the files that `locate` gives."""
    return _TASKS[name].read(OFFICIAL[name], files)


def locate(name: str, data: Path) -> dict[str, Path]:
    """The task's files, all in one folder: the first that has all, or else some, or else the usual one."""
    toolkit, task = _toolkit(name), _TASKS[name]
    own = data / toolkit
    clone = data / REPOSITORIES[toolkit].split("/")[1]
    roots = [own, own / "data", clone / "data", data, data / "data", own / _SAMPLES]
    folders = [root / task.folder for root in roots]
    if name in senteval.TASKS:
        folders.insert(1, own)
    candidates = [{role: folder / file for role, file in task.files.items()} for folder in folders]
    return max(candidates, key=lambda files: sum(path.is_file() for path in files.values()))


def is_sample(name: str, files: dict[str, Path], data: Path) -> bool:
    """Whether the files that `locate` gave are in the suite's folder of samples, and so are not the official ones."""
    return any(path.is_relative_to(data / _toolkit(name) / _SAMPLES) for path in files.values())


def is_public(name: str) -> bool:
    """Whether sentlm can download the task."""
    return _TASKS[name].by_hand is None


def fetch(name: str, files: dict[str, Path]) -> None:
    """Download a public task to these paths, whole or not at all."""
    toolkit = _toolkit(name)
    address = f"{RAW_HOST}/{REPOSITORIES[toolkit]}/{COMMITS[toolkit]}/data/{_TASKS[name].folder}"
    if len(files) == 1:  # its folder is shared with other tasks
        download(f"{address}/{files['all'].name}", files["all"])
    else:
        download_folder([f"{address}/{path.name}" for path in files.values()], files["train"].parent)


def how_to_get(name: str) -> str:
    """The sentence that tells a user how to get the task's files."""
    repository = f"https://github.com/{REPOSITORIES[_toolkit(name)]}"
    return (_TASKS[name].by_hand or "`sentlm fetch` gets it from {repository}.").format(repository=repository)
