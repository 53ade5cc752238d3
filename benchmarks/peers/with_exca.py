"""The benchmark's grid in exca: `python with_exca.py plan|map|inline|processes RUNS`."""

import itertools
import sys
from collections.abc import Iterator

import exca
import pydantic


class Cell(pydantic.BaseModel):
    encoder: int
    layer: int
    lr: float
    seed: int
    infra: exca.TaskInfra = exca.TaskInfra()

    @infra.apply
    def work(self) -> dict:
        return {}


class Cells(pydantic.BaseModel):
    infra: exca.MapInfra = exca.MapInfra()

    @infra.apply(item_uid=str)
    def work(self, items: list[tuple]) -> Iterator[dict]:
        for _ in items:
            yield {}


def main(mode, runs):
    grid = list(itertools.product(range(runs // 200), range(10), [1e-5, 2e-5, 3e-5, 4e-5, 5e-5], range(4)))
    if mode == "map":
        assert len(list(Cells(infra={"folder": "cache", "cluster": "processpool", "max_jobs": 2}).work(grid))) == runs
        return
    infra = {"folder": "cache", "cluster": "local" if mode == "processes" else None}
    cells = [Cell(encoder=encoder, layer=layer, lr=lr, seed=seed, infra=infra) for encoder, layer, lr, seed in grid]
    if mode == "plan":
        assert {cell.infra.status() for cell in cells} == {"not submitted"}
    elif mode == "inline":
        assert all(cell.work() == {} for cell in cells)
    else:  # submitit's local executor starts every job at once, so they go ten at a time
        for start in range(0, runs, 10):
            with cells[0].infra.job_array() as array:
                array.extend(cells[start : start + 10])
            assert all(cell.work() == {} for cell in cells[start : start + 10])


if __name__ == "__main__":
    import with_exca  # so that the jobs can import the classes by name

    with_exca.main(sys.argv[1], int(sys.argv[2]))
