"""Small datasets of every task, which a tiny encoder can partly learn."""

import json
import random

NUMBERS = ["one", "two", "three", "four", "five"]
NOUNS = ["cat", "dog", "mat", "model", "method"]
PLACES = ["first", "second", "third", "finally"]
TASKS = ["classification", "nli", "labelling", "ordering", "multilabel", "regression", "pair_regression"]
SIZES = {"train": 96, "dev": 32, "test": 32}


def row(task, serial, choose):
    """One example. Its serial number keeps it apart from all others."""
    level, other = choose.randrange(5), choose.randrange(5)
    text = " ".join([f"It is {NUMBERS[level]} in {serial}.", *["The cat sat."] * (serial % 3)])
    if task == "classification":
        return {"text": text, "label": ["Low", "Mid", "High/Top"][level // 2]}
    if task == "regression":
        return {"text": text, "label": round(1990 + 10 * level + choose.uniform(-2, 2), 2)}
    if task == "multilabel":
        nouns = [noun for noun in NOUNS[:3] if choose.random() < 0.4]
        return {"text": f"We show {' and '.join(nouns) or 'it'}. It is {serial}.", "labels": nouns}
    if task in ("nli", "pair_regression"):
        label = ["entailment", "neutral", "contradiction"][other // 2] if task == "nli" else (level + other) / 2 + 0.25
        return {"premise": text, "hypothesis": f"It is {NUMBERS[other]}.", "label": label}
    places = PLACES[: choose.randint(2, 4)]
    sentences = {"sentences": [f"{place} {choose.choice(NOUNS)} {serial}" for place in places]}
    return sentences if task == "ordering" else sentences | {"labels": places}


def write_datasets(folder):
    """Write a folder for each task, and return the entries for `datasets:`."""
    for task in TASKS:
        choose, serials = random.Random(0), iter(range(1000))
        (folder / task).mkdir(parents=True)
        for split, size in SIZES.items():
            lines = [json.dumps(row(task, next(serials), choose)) + "\n" for _ in range(size)]
            (folder / task / f"{split}.jsonl").write_text("".join(lines))
    return {task: {"task": task.removeprefix("pair_"), "path": task} for task in TASKS}
