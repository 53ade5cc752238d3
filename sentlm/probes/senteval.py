"""SentEval's probing tasks (Conneau et al., 2018): each one's protocol, its files and their reader."""

from functools import partial

from sentlm.data.benchmark_files import wrong_count
from sentlm.data.records import SPLITS
from sentlm.probes.official_files import OfficialTask, TaskFiles, checked_task, read_fields
from sentlm.probes.tasks import ProbeKind, ProbeRow, ProbeTask
from sentlm.text import fault

_PARTITIONS = {"tr": "train", "va": "dev", "te": "test"}
_PROBING = {
    "surface": ("sentence_length", "word_content"),
    "syntactic": ("tree_depth", "top_constituents", "bigram_shift"),
    "semantic": ("past_present", "subj_number", "obj_number", "odd_man_out", "coordination_inversion"),
}


def _read_probing(kind: ProbeKind, files: TaskFiles, *, labels_are_words: bool) -> ProbeTask:
    path = files["all"]
    splits: dict[str, list[ProbeRow]] = {split: [] for split in SPLITS}
    first_lines: dict[str, int] = {}
    columns = 0
    for number, fields in read_fields(path):
        if len(fields) < 3:
            raise wrong_count(path, number, len(fields), "3 or more: the partition, the label and, last, the sentence")
        if fields[0] not in _PARTITIONS:
            raise fault(path, number, f"the first field is {fields[0][:40]!r}. It must be tr, va or te.")
        splits[_PARTITIONS[fields[0]]].append(ProbeRow.of(fields[1], fields[-1]))
        first_lines.setdefault(fields[1], number)
        columns = max(columns, len(fields))
    trained = {row.label for row in splits["train"]}
    spellings: dict[str, str] = {}
    for label, number in first_lines.items():
        other = spellings.setdefault(label.casefold(), label)
        if other != label and not labels_are_words:
            raise fault(path, number, f"the label {label!r} is {other!r} elsewhere. Spell it one way.")
        if trained and label not in trained:
            raise fault(path, number, f"no `tr` row has the label {label[:40]!r}. Mend or drop the line.")
    if columns > 3 and not any(" " in row.parts[0][0] for rows in splits.values() for row in rows):
        raise fault(path, None, "the last field is one word on every line. Make the sentence the last field.")
    return checked_task(kind, files, splits)


def _probing(group: str, stem: str) -> OfficialTask:
    of_words = stem == "word_content"
    return OfficialTask(
        kind=ProbeKind(suite="senteval", group=group, order="by_length", always_linear=of_words),
        folder="probing",
        files={"all": f"{stem}.txt"},
        read=partial(_read_probing, labels_are_words=of_words),
    )


TASKS = {f"senteval/{stem}": _probing(group, stem) for group, stems in _PROBING.items() for stem in stems}
