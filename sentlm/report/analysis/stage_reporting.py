"""Finds what each stage declared for the report."""

from collections.abc import Callable, Iterator, Mapping

from sentlm.errors import unknown
from sentlm.sweep.reporting import Reporting, Suite
from sentlm.sweep.store.manifest import Block, Manifest

BuiltIn = Callable[[], Mapping[str, Reporting]]
"""Gives the declarations of the built-in stages by name. It is called only for what a manifest lacks."""


class StageReporting:
    def __init__(self, manifest: Manifest, built_in: BuiltIn) -> None:
        self._manifest, self._built_in = manifest, built_in

    def of(self, block: Block) -> Reporting:
        if block.reporting is not None:
            return block.reporting
        is_users_own = ":" in block.stage
        return Reporting() if is_users_own else self._built_in().get(block.stage, Reporting())

    def _suites(self) -> Iterator[Suite]:
        for block in self._manifest.experiments:
            yield from self.of(block).suites
        for reporting in self._built_in().values():
            yield from reporting.suites

    def suite(self, name: str) -> Suite:
        """Any scores may be averaged as a suite, such as a leaderboard's, even if the sweep lacks its stage."""
        for suite in self._suites():
            if suite.name == name:
                return suite
        raise unknown("suite", name, dict.fromkeys(suite.name for suite in self._suites()))
