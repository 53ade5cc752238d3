"""Stages for the tests of prices. They note made-up timings, so that a price can be worked out by hand."""

from sentlm import Input, Stage
from sentlm.runtime import TimedEnough
from sentlm.sweep.work import Work

STEP_SECONDS, SCORE_SECONDS = 0.5, 0.01


class Table(Stage):
    rows: int

    def run(self, context):
        return {}


class Fit(Stage):
    rows: int
    batch: int = 1
    length: float = 10
    lr: float = 1
    seed: int = 0

    trains = True
    costs = ("rows", "batch", "length")
    select = {"metric": "dev", "mode": "max"}

    def needs(self, catalogue):
        return {"table": Table(rows=self.rows)}

    def amount_of_work(self, catalogue):
        steps = self.rows // self.batch
        return Work(
            unit="steps",
            amount=steps,
            size_params=("rows", "length"),
            pace={"length": self.length},
            parts={"steps": steps, "scoring": 300},
            leaves_artifact=False,
            can_be_timed=True,
            timed_without=("table",),
        )

    def run(self, context):
        steps = 3 if context.timing_only else self.rows // self.batch
        context.add_timing("steps", steps, steps * STEP_SECONDS * self.batch)
        context.add_timing("scoring", 20, 20 * SCORE_SECONDS)
        if context.timing_only:
            raise TimedEnough
        context.details.update(steps=steps, length=self.length)
        return {"dev": self.batch}


class Pass(Stage):
    """Siblings that share one pass, as deep as the deepest."""

    rows: int
    depth: int
    costs = ("rows",)

    def needs(self, catalogue):
        return {"depth": Input(self.depth)}

    def siblings(self):
        return self.rows

    def amount_of_work(self, catalogue):
        return Work(unit="rows", amount=self.rows, size_params=("rows",), parts={"layers": self.rows * self.depth})


class Undeclared(Stage):
    data: str
    content: int
    outside_id = frozenset({"data", "content"})
    costs = ("data",)

    def needs(self, catalogue):
        return {"data": Input(self.content)}


def score(lr, seed):
    return {"dev": lr}
