"""One small dataset for each task, written in every layout, and the records that each must give."""

import csv
import io
import json

from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from tests.support import catalogue_with

STORIES = [
    ("Zoë opened the café at nine, as always.", 'She said, "Come in; it is warm."', "Nobody heard — it was Sunday."),
    ("The model has 12 layers.", "It costs $1,200 to train.", "We release it."),
    ("Tom lost his keys.", "He looked under the sofa.", "They were in the door."),
    ("We compare speech, text, and images.", "Our method is simple.", "Does it work?"),
]
LABELS = [("background", "method", "result"), ("method", "result", "background")] * 2
RELATIONS = ["entailment", "neutral", "contradiction", "neutral"]
EXPECTED = {
    "ordering": [(story, ()) for story in STORIES],
    "labelling": list(zip(STORIES, LABELS, strict=True)),
    "nli": [(story, (relation,)) for story, relation in zip(STORIES, RELATIONS, strict=True)],
}
TOPICS = ["daily life", "science", "daily life", "science"]
EXPECTED["classification"] = [(story, (topic,)) for story, topic in zip(STORIES, TOPICS, strict=True)]
TEXTS = [(" ".join(story), topic) for story, topic in zip(STORIES, TOPICS, strict=True)]
PAIRS = [(" ".join(story[:2]), story[2], relation) for story, relation in zip(STORIES, RELATIONS, strict=True)]
SENTENCE_ROWS = [
    (100 + number, position, labels[position], story[position])
    for number, (story, labels) in enumerate(EXPECTED["labelling"])
    for position in range(3)
]


def table(rows, delimiter=",", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return stream.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def pubmed(mark):
    return "".join(
        mark.format(number) + "".join(f"{label.upper()}\t{text}\n" for text, label in zip(*each, strict=True)) + "\n"
        for number, each in enumerate(EXPECTED["labelling"])
    )


TABLES = {
    "rocstories": (
        "ordering",
        [["storyid", "storytitle", "sentence1", "sentence2", "sentence3"], *([7, "A title", *s] for s in STORIES)],
    ),
    "text": ("ordering", [["id", "text"], *([number, " ".join(story)] for number, story in enumerate(STORIES))]),
    "sentence rows": ("labelling", [["abstract_id", "sentence_id", "label", "text"], *reversed(SENTENCE_ROWS)]),
    "list cells": (
        "labelling",
        [["sentences", "labels"], *([str(list(story)), json.dumps(labels)] for story, labels in EXPECTED["labelling"])],
    ),
    "reviews": ("classification", [["text", "category"], *TEXTS]),
    "snli": ("nli", [["sentence1", "sentence2", "gold_label"], *PAIRS]),
}
_VIST = [
    [{"story_id": str(story), "worker_arranged_photo_order": position, "original_text": text, "text": "[male] ."}]
    for story, position, _, text in reversed(SENTENCE_ROWS)
]

# name: the layout that is detected, the task, the file's ending and its text
FILES = {
    "eos": ("eos", "ordering", ".lower", "".join(" <eos> ".join(story) + "\n" for story in STORIES)),
    "eos named tsv": ("eos", "ordering", ".tsv", "".join("  <eos> ".join(story) + " \n" for story in STORIES)),
    "eos quoted": ("eos", "ordering", ".csv", table([" <eos> ".join(story)] for story in STORIES)),
    "tabs": ("tabs", "ordering", ".tsv", table(STORIES, "\t")),
    "tabs unquoted": ("tabs", "ordering", ".txt", "".join("\t".join(story) + "\n" for story in STORIES)),
    "tabs as semicolons": ("tabs", "ordering", ".csv", table(STORIES, ";")),
    "rebart": (
        "jsonl",
        "ordering",
        ".jsonl",
        jsonl({"orig_sents": ["1", "2", "0"], "shuf_sents": [c, a, b]} for a, b, c in STORIES),
    ),
    "rebart text": ("jsonl", "ordering", ".jsonl", jsonl({"orig_sents": s, "shuf_sents": s[::-1]} for s in STORIES)),
    "vist": ("json", "ordering", ".story-in-sequence.json", json.dumps({"annotations": _VIST}, ensure_ascii=False)),
    "title_abstract": ("title_abstract", "ordering", ".dat", "".join(f"a title\n{' '.join(s)}\n\n" for s in STORIES)),
    "paragraphs": ("paragraphs", "ordering", ".txt", "".join(" ".join(story) + "\n" for story in STORIES)),
    "blocks": ("blocks", "ordering", ".txt", "".join("\n".join(story) + "\n\n" for story in STORIES)),
    "json array": ("json", "ordering", ".json", json.dumps([{"sentences": story} for story in STORIES], indent=1)),
    "csabstruct": (
        "jsonl",
        "labelling",
        ".jsonl",
        jsonl({"abstract_id": 0, "sentences": story, "labels": labels} for story, labels in EXPECTED["labelling"]),
    ),
    "pubmed": ("pubmed", "labelling", ".txt", pubmed("###{}\n")),
    "pubmed unmarked": ("pubmed", "labelling", ".txt", pubmed("")),
    "label last": ("lines", "classification", ".tsv", table(TEXTS, "\t")),
    "label first": ("lines", "classification", ".csv", table(row[::-1] for row in TEXTS)),
    "classified sentences": (
        "jsonl",
        "classification",
        ".jsonl",
        jsonl({"sentences": story, "label": topic} for story, topic in zip(STORIES, TOPICS, strict=True)),
    ),
    "anli release": (
        "jsonl",
        "nli",
        ".jsonl",
        jsonl({"context": p, "hypothesis": h, "label": label[0], "model_label": "c"} for p, h, label in PAIRS),
    ),
    "anli hub": (
        "jsonl",
        "nli",
        ".json",
        jsonl({"premise": p, "hypothesis": h, "label": RELATIONS.index(label)} for p, h, label in PAIRS),
    ),
    **{f"{name} csv": ("csv", task, ".csv", table(rows)) for name, (task, rows) in TABLES.items()},
    **{f"{name} tsv": ("tsv", task, ".tsv", table(rows, "\t")) for name, (task, rows) in TABLES.items()},
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def stories(count, start=0, length=3):
    """Different documents, in the `<eos>` layout."""
    return "".join(
        " <eos> ".join(f"Part {part} of story {number}." for part in range(length)) + "\n"
        for number in range(start, start + count)
    )


def catalogue_of(folder, *, data=None, download=False, **datasets):
    return catalogue_with(folder, data=data, datasets=datasets, download=download)


def resolve(folder, **spec):
    return dataset_input(catalogue_of(folder, mine=spec), "mine")


def load(folder, **spec):
    found = resolve(folder, **spec)
    assert not found.missing, found.missing
    return load_dataset(json.loads(json.dumps(found.location)))


def load_file(folder, task, ending, content, **spec):
    """The dataset that has this content as each of its splits."""
    write(folder, {f"mine/{split}{ending}": content for split in ("train", "dev", "test")})
    return load(folder, task=task, path="mine", as_published=True, **spec)


def records(dataset, split="test"):
    """A split's sentences and label names, sorted."""
    return sorted((one.sentences, tuple(dataset.classes[n] for n in one.labels)) for one in dataset.splits[split])
