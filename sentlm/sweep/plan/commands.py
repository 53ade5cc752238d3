"""Makes the adapter of an experiment's `command`, and points each of its errors at a line."""

from collections.abc import Callable

from sentlm.errors import InputError
from sentlm.sweep.adapters.command import CommandAdapter
from sentlm.sweep.catalogue import Catalogue
from sentlm.sweep.plan.grid import Grid
from sentlm.sweep.plan.sweep_file import Experiment, SweepFile
from sentlm.sweep.store.settings import Resources

_ONLY_FOR_COMMANDS = ("metrics_file", "version", "own_seed")


def refuse_command_keys(name: str, experiment: Experiment, sweep: SweepFile) -> None:
    """Raise `InputError` if an experiment with a `stage` has a key that only a command takes."""
    for key in _ONLY_FOR_COMMANDS:
        if getattr(experiment, key) is not None:
            raise sweep.places.error(("experiments", name, key), "only a `command` takes this key. Remove it.")


def command_adapter(
    name: str,
    experiment: Experiment,
    grid: Grid,
    sweep: SweepFile,
    catalogue: Catalogue,
    resources: Callable[[str, bool, str], Resources],
) -> CommandAdapter:
    """The adapter of an experiment's command. `resources` is as the planner's."""
    key = ("experiments", name)
    try:
        command = CommandAdapter(
            experiment.command,
            metrics_file=experiment.metrics_file,
            version=experiment.version,
            own_seed=bool(experiment.own_seed),
            given=grid.keys,
            folder=sweep.folder("experiments", name),
        )
    except InputError as error:
        raise sweep.places.error((*key, error.parameter or "command"), error) from None
    of_jobs = resources(command.name, command.trains, name)
    with sweep.places.blaming((*key, "command")):
        command.check_program(of_jobs)
    return command
