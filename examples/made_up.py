"""Stages that invent their scores, so that reports can be tried in seconds. No model is run and no data is read."""

import random

from sentlm import Predictions, Stage

TEST_DOCUMENTS = 1000
DATASET_LEVEL = {"nips": 52, "aan": 61, "sind": 47, "rocstories": 64, "csabstruct": 76, "anli": 38}
ENCODER_GAIN = {"large": 4, "base": 3, "base_nli": -2, "small": 0.5, "small_nli": -3, "tiny": -5}
POOLING_GAIN = {"mean": 0, "max": -1.5, "cls": -4}
NAMED_LAYERS = {"first": 1, "last": 6}


def luck(*key):
    """A random number generator that is the same whenever the key is."""
    return random.Random(repr(key))


class Accuracy(Stage):
    """A classifier that is as good as the tables above say, give or take the luck of its seed and of the test set."""

    select = {"metric": "dev_accuracy", "mode": "max"}
    dataset: str
    encoder: str
    layer: int | str = "last"
    pooling: str = "mean"
    reads_tokens: bool = False
    lr: float = 1e-4
    seed: int = 0

    def true_accuracy(self):
        layer = NAMED_LAYERS.get(self.layer, self.layer)
        best_layer = 3 if self.encoder.endswith("_nli") else 5
        gain = ENCODER_GAIN[self.encoder] + POOLING_GAIN[self.pooling] - 0.3 * (layer - best_layer) ** 2
        gain -= 6 * self.reads_tokens + 2 * (self.lr != 1e-4)
        return DATASET_LEVEL[self.dataset] + gain * (0.4 if self.dataset in ("csabstruct", "anli") else 1)

    def run(self, context):
        own, documents = luck(self.model_dump()), luck(self.dataset)
        skill = self.true_accuracy() + own.gauss(0, 0.5)
        right = [documents.uniform(0, 100) + own.gauss(0, 10) < skill for _ in range(TEST_DOCUMENTS)]
        context.predictions = Predictions.of_classes(list(map(int, right)), [1] * TEST_DOCUMENTS).encode()
        return {"dev_accuracy": round(skill + own.gauss(0, 0.5), 1), "test_accuracy": 100 * sum(right) / TEST_DOCUMENTS}


def probe(encoder: str, task: str, seed: int):
    """The task `sentence_order` follows an encoder's accuracy, and `sentence_length` does not."""
    gain = ENCODER_GAIN[encoder] if task == "sentence_order" else luck(encoder).gauss(0, 3)
    return {"test_accuracy": round(70 + gain + luck(encoder, task, seed).gauss(0, 1), 1)}
