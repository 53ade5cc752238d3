"""Follows each program of a sweep to the user's code that it reaches, and takes that code into the launch."""

import os
from dataclasses import replace
from pathlib import Path

from sentlm.sweep.plan.listed_files import listed_files
from sentlm.sweep.revisions.judge import Today
from sentlm.sweep.store.frozen_code import Code
from sentlm.sweep.store.manifest import Revision
from sentlm.sweep.user_code.reach import Program, reach


class Programs:
    """The revisions of one plan."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self.todays: list[Today] = []
        self._indexes: dict[Program, int] = {}

    def enter(self, program: Program) -> tuple[int, Today] | tuple[None, None]:
        """The index of a program's revision, and the revision. There is none if it has no code of the user's."""
        if not (program.targets or program.arguments or program.listed or program.reads):
            return None, None
        if program not in self._indexes:
            self._indexes[program] = len(self.todays)
            self.todays.append(self._today(replace(program, folder=os.path.realpath(program.folder))))
        return self._indexes[program], self.todays[self._indexes[program]]

    def _today(self, program: Program) -> Today:
        code = self._code
        for target in program.targets:
            code.add(target.partition(":")[0])
        listed = tuple(listed_files(program.listed, Path(program.folder)))
        reached = reach(program, listed, code.read, code.root_of)
        for top, folder in reached.roots.items():
            code.add_package(Path(folder, top))
        return Today(Revision.of(program, reached), reached, listed)
