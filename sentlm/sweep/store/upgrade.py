"""Brings a record that an earlier release stored into today's form, as it is read.

Nothing on disk is rewritten, since archives and shared stores cannot be. Every reader of a manifest or a result goes
through here, so no other code knows the old forms. A key that is merely new needs no step: it has a default.
"""

from dataclasses import fields
from typing import Any

from sentlm.sweep.reporting import Reporting
from sentlm.sweep.store.settings import Resources

Record = dict[str, Any]
_LISTS_OF_NAMES = [key.name for key in fields(Reporting) if key.type == tuple[str, ...]]
STAGES_WITH_FAULTS = ("token_model", "simcse")
"""Those of which an earlier release may have stored a wrong result."""
_RESUMED_WRONGLY = "sentlm (0.1 could lose weights when it resumed this stage)"


def result(stored: Record) -> Record:
    """A result of any release. In 0.1, the device and the precision were known only among the details."""
    if "device" not in stored:
        details = stored["details"] if isinstance(stored["details"], dict) else {}
        stored |= {"device": details.get("device"), "precision": details.get("precision")}
        if stored["stage"] in STAGES_WITH_FAULTS and details.get("resumed_at"):
            stored["fault"] = _RESUMED_WRONGLY
    return stored


def manifest(stored: Record) -> Record:
    """A manifest of any release."""
    if "links" in stored:
        stored = _with_revisions(_with_todays_keys(_with_later_keys_in_place(stored)))
    return stored


def _with_later_keys_in_place(stored: Record) -> Record:
    """0.2 kept the keys that 0.1 did not know in a false last entry of `inputs`."""
    inputs = stored["inputs"]
    if not inputs or "later" not in inputs[-1]:
        return stored
    later = inputs[-1]["later"]
    blocks = [block | more for block, more in zip(stored["blocks"], later["blocks"], strict=True)]
    return stored | later | {"inputs": inputs[:-1], "blocks": blocks}


def _with_todays_keys(stored: Record) -> Record:
    """0.1 and 0.2 had other names for three keys, and kept a profile as its file has it."""
    profile = stored["profile"]
    resources = {key.name: profile[key.name] for key in fields(Resources) if key.name in profile}
    return stored | {
        "requirements": stored["links"],
        "earlier_attempts": stored["forgiven"],
        "blocks": [_block(block) for block in stored["blocks"]],
        "inputs": [_input(entry) for entry in stored["inputs"]],
        "profile": {"backend": "local"} | profile | {"resources": resources, "follower": profile.get("follower") or {}},
    }


def _with_revisions(stored: Record) -> Record:
    """0.1 and 0.2 did not say which of the user's code a run reaches. Its stage and its inputs show where it starts."""
    if not stored.get("code"):  # it is from an archive
        return stored
    requirements, revisions = list(stored["requirements"]), []
    for block in stored["blocks"]:
        with_revision = {}
        for index in set(block["requirement_index"]):
            if program := _program(stored, block, requirements[index]):
                revision = {"program": program, "roots": stored["modules"]}
                if revision not in revisions:
                    revisions.append(revision)
                with_revision[index] = len(requirements)
                requirements.append(requirements[index] | {"revision": revisions.index(revision)})
        if with_revision:
            block["requirement_index"] = [with_revision.get(index, index) for index in block["requirement_index"]]
    return stored | {"requirements": requirements, "revisions": revisions}


def _program(stored: Record, block: Record, required: Record) -> Record | None:
    name = block.get("pilot_of") or block["experiment"]
    locations = [stored["inputs"][index]["location"] for index in required["inputs"].values()]
    locations = [location for location in locations if isinstance(location, dict)]
    targets = [] if block["target"].startswith("sentlm.") else [block["target"]]
    targets += [location["function"] for location in locations if location.get("type") == "function"]
    arguments = locations[0]["arguments"] if block["stage"].startswith("command:") else []
    if not targets and not arguments:
        return None
    folder = stored["folders"].get(f"experiments.{name}", stored["folders"][""])
    listed = (stored["definition"]["experiments"].get(name) or {}).get("files", [])
    return {"folder": folder, "targets": targets, "arguments": arguments, "listed": listed}


def _input(stored: Record) -> Record:
    """An input of 0.1 or 0.2, in which a model or a corpus had the stamps of its files inside its location."""
    location = stored["location"]
    files = location.get("files") if isinstance(location, dict) else None
    if isinstance(files, dict) and all(isinstance(stamp, list) and len(stamp) == 3 for stamp in files.values()):
        return stored | {"files": stored.get("files", {}) | files}
    return stored


def _block(stored: Record) -> Record:
    """A block of 0.1 or 0.2 with today's keys.

    0.2 also stored a stage's `Reporting` unchecked, so it may have a single name where it wants several.
    """
    reporting = stored.get("reporting")
    if reporting:
        reporting |= {key: [reporting[key]] for key in _LISTS_OF_NAMES if isinstance(reporting.get(key), str)}
    return stored | {"requirement_index": stored["links"], "protocol_facts": stored.get("shortlisting") or {}}
