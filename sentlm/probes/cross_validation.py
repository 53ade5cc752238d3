"""SentEval's two protocols for tasks without a validation split, down to its folds and its rounding."""

import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedKFold

from sentlm.probes.classifier import Fit, Rows, percent, train_strengths
from sentlm.probes.tasks import ClassifierSettings

_NESTED_SEED = 1111
"""The official nested protocol draws its folds with this, whatever the classifier's seed."""
_STOPPING_SHARE = 0.05


def _take(rows: Rows, positions: np.ndarray) -> Rows:
    return rows[0][positions], rows[1][positions]


@dataclass(frozen=True)
class CrossValidation:
    """SentEval's k-fold protocols, for the tasks that have no validation split."""

    classes: int
    protocol: ClassifierSettings
    folds: int
    seed: int
    on_fold: Callable[[], None] = lambda: None

    def _folds(self, rows: Rows, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        labels = rows[1].cpu().numpy()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a class with fewer rows than folds is simply absent from some
            return list(StratifiedKFold(self.folds, shuffle=True, random_state=seed).split(labels, labels))

    def _fit(self, train: Rows, test: Rows, fold_seed: int) -> Fit:
        shares: dict[float, list[float]] = {l2: [] for l2 in self.protocol.strengths}
        for kept, held_out in self._folds(train, fold_seed):
            inner = _take(train, kept), _take(train, held_out)
            for l2, trained in train_strengths(*inner, self.classes, self.protocol, seed=self.seed).items():
                shares[l2].append(trained.correct / len(held_out))
            self.on_fold()
        dev_by_l2 = {l2: float(round(100 * np.mean(each), 2)) for l2, each in shares.items()}
        l2 = max(dev_by_l2, key=dev_by_l2.__getitem__)

        # One stream of random numbers first sets aside the rows that stop training, and then draws the batches.
        shuffles = np.random.RandomState(self.seed)
        order = shuffles.permutation(len(train[1]))
        aside = max(1, int(_STOPPING_SHARE * len(order)))
        final = _take(train, order[aside:]), _take(train, order[:aside])
        chosen = replace(self.protocol, strengths=(l2,))
        retrained = train_strengths(*final, self.classes, chosen, seed=self.seed, shuffles=shuffles)[l2]
        logits = retrained.logits(test[0]).cpu().numpy()
        predicted = logits.argmax(axis=1)
        accuracy = percent(int((predicted == test[1].cpu().numpy()).sum()), len(predicted))
        return Fit(l2, dev_by_l2[l2], accuracy, dev_by_l2, {}, predicted, logits, retrained.layers)

    def fit(self, train: Rows, test: Rows) -> Fit:
        """Choose the strength by folds of `train`, train on it again, and score on `test`."""
        return self._fit(train, test, self.seed)

    def fit_nested(self, rows: Rows) -> Fit:
        """Nested cross-validation, in which each fold in turn is the test set of `fit`.

        Scores are means over folds, and `l2` is the commonest choice.
        """
        fits, logits = [], np.empty((len(rows[1]), self.classes), np.float32)
        for kept, held_out in self._folds(rows, _NESTED_SEED):
            fits.append(self._fit(_take(rows, kept), _take(rows, held_out), _NESTED_SEED))
            logits[held_out] = fits[-1].logits

        def mean(scores: list[float]) -> float:
            return float(round(np.mean(scores), 2))

        return Fit(
            l2=statistics.mode(fit.l2 for fit in fits),
            dev_accuracy=mean([fit.dev_accuracy for fit in fits]),
            test_accuracy=mean([fit.test_accuracy for fit in fits]),
            dev_by_l2={l2: mean([fit.dev_by_l2[l2] for fit in fits]) for l2 in self.protocol.strengths},
            passes_by_l2={},
            predicted=logits.argmax(axis=1),
            logits=logits,
            layers=[],
        )
