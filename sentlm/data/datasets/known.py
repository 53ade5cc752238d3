"""The built-in datasets: the paper's six, and one that every Python installation has."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class KnownDataset:
    """A built-in dataset: its task, where it lies in the data folder, and how to get it."""

    task: str
    patterns: tuple[str, ...] = ()
    """Folders or patterns under the data folder. The first that holds data is read."""
    downloads: Mapping[str, str | None] = field(default_factory=dict)
    """Public addresses, each with its SHA-256 where that is known."""
    how: str = ""
    """How to get it by hand. `{folder}` stands for where it belongs."""
    paper: tuple[int, int, int, int, int] | None = None
    """Table 3 of Sancheti et al. (2025): train, dev and test documents, then the most and the mean sentences."""


_CSABSTRUCT = (
    "https://raw.githubusercontent.com/allenai/sequential_sentence_classification/cf5ad6c66355/data/CSAbstruct"
)
_NIPS = "https://raw.githubusercontent.com/DeepLearnXMU/NSEG/5e6d623e3337/nips"
_SIND = "https://visionandlanguage.net/VIST/json_files/story-in-sequence/SIS-with-labels.tar.gz"
_ANLI = "https://dl.fbaipublicfiles.com/anli/anli_v1.0.zip"
_ASK = "ask the authors of Logeswaran, Lee and Radev (arXiv 1611.02654) for their archive"

KNOWN = {
    "nips": KnownDataset(
        task="ordering",
        patterns=("nips",),
        downloads={
            f"{_NIPS}/train.lower": "d42582368635d0fb423738530c86e7d11e633b191dae5aa380b15e65427124e1",
            f"{_NIPS}/val.lower": "ce8f232bb4a5becfefab728de6b1f8f20a8d1bc19142335c9e55da7344155401",
            f"{_NIPS}/test.lower": "c5dfd0728055e738fab11c7915a3498063b8e7dd67c97ccaf75318937f2fc3a0",
        },
        how="Put train.lower, val.lower and test.lower from nips/ of https://github.com/DeepLearnXMU/NSEG in {folder}. "
        f"For the paper's slightly larger version, {_ASK}, and put its split/ and txt_tokenized/ there instead.",
        paper=(2448, 409, 402, 15, 6),
    ),
    "aan": KnownDataset(
        task="ordering",
        patterns=("aan", "aan_titles_abstracts"),
        how=f"The paper's AAN has no public download: {_ASK}, and put its split/ and txt_tokenized/ in {{folder}}. "
        "For other abstracts from the same source, put the text file of "
        "https://github.com/EagleW/ACL_titles_abstracts_dataset there instead.",
        paper=(8569, 962, 2626, 12, 5),
    ),
    "sind": KnownDataset(
        task="ordering",
        patterns=("sind",),
        downloads={_SIND: None},
        how=f"Unpack {_SIND} in {{folder}}.",
        paper=(40155, 4990, 5055, 5, 5),
    ),
    "rocstories": KnownDataset(
        task="ordering",
        patterns=("rocstories/ROCStories*.csv", "rocstories/stack", "rocstories"),
        how="Fill in the request form at https://www.cs.rochester.edu/nlp/rocstories/, and put the two ROCStories CSV "
        "files that it gives (spring 2016 and winter 2017) in {folder}.",
        paper=(78529, 9816, 9817, 5, 5),
    ),
    "csabstruct": KnownDataset(
        task="labelling",
        patterns=("csabstruct",),
        downloads={
            f"{_CSABSTRUCT}/train.jsonl": "0d184597fc87640e0a51d439ed3e3ccff68a28125da6151a3e86005b202829b1",
            f"{_CSABSTRUCT}/dev.jsonl": "37d8fc9a932516b290afacd4d294111141ce31c503260de8be145bd4b28d62f5",
            f"{_CSABSTRUCT}/test.jsonl": "de6dfac6e8efed842b45764b1b1c551d72d14da849022544bba95a8a1dcc09cc",
        },
        how="Put train.jsonl, dev.jsonl and test.jsonl from data/CSAbstruct/ of "
        "https://github.com/allenai/sequential_sentence_classification in {folder}.",
        paper=(1668, 295, 226, 10, 7),
    ),
    "anli": KnownDataset(
        task="nli",
        patterns=("anli/anli_v1.0", "anli"),
        # Not stated by the publisher: it is the sum on which the public projects that check this archive agree.
        downloads={_ANLI: "e5c058f2bb4e6190b0651badca2c590e45db95248f8b28cde674615ee40820bf"},
        how=f"Unpack {_ANLI} in {{folder}}.",
        paper=(162865, 3200, 3200, 18, 4),
    ),
    "docstrings": KnownDataset(task="ordering"),
}
