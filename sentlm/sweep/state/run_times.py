"""How long a launch's runs take, going by those that are done. It says whether one more fits in a job or a budget."""

from collections import defaultdict, deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

from sentlm.sweep.state.survey import State
from sentlm.sweep.state.trial import kind_of
from sentlm.sweep.store.manifest import Block

_KEPT_OF_A_KIND = 50
_SAMPLED_OF_A_LAUNCH = 2000


def _experiment(block: Block) -> str:
    return block.pilot_of or block.label


class RunTimes:
    """The seconds within which nine runs in ten have ended, for each experiment and for each kind of run in it."""

    def __init__(self) -> None:
        self._timed: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_KEPT_OF_A_KIND))
        self.from_survey: Mapping[str, float] = {}
        """The `estimates` of another process, which has seen the runs of all workers."""

    @classmethod
    def of(cls, state: State) -> "RunTimes":
        """From an even sample of a launch's finished runs."""
        times = cls()
        for run_id, done in islice(state.done.items(), 0, None, len(state.done) // _SAMPLED_OF_A_LAUNCH + 1):
            block, cell = state.manifest.runs[run_id]
            times.add(block, block.arguments_of(cell), done.seconds + done.earlier_seconds * block.saves)
        return times

    def add(self, block: Block, params: Mapping[str, Any], seconds: float) -> None:
        self._timed[_experiment(block)].append(seconds)
        self._timed[kind_of(block, params)].append(seconds)

    def _estimate(self, key: str) -> float:
        timed = sorted(self._timed.get(key, ()))
        return max(timed[len(timed) * 9 // 10] if timed else 0.0, self.from_survey.get(key, 0.0))

    def estimates(self) -> dict[str, float]:
        return {key: self._estimate(key) for key in self._timed}

    def seconds(self, block: Block, params: Mapping[str, Any] | None = None) -> float:
        """For a run of this kind or, if none was timed, for any of its experiment. 0 if that is not known either."""
        of_kind = 0.0 if params is None else self._estimate(kind_of(block, params))
        return of_kind or self._estimate(_experiment(block))
