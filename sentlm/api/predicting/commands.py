"""What `sentlm predict` and `sentlm save` do. All that can be refused is refused before any model is trained."""

from collections.abc import Mapping
from pathlib import Path

from sentlm.api.predicting import labelled_rows, new_text
from sentlm.api.predicting.from_store import StoredRun, Tell
from sentlm.api.predicting.model import Model
from sentlm.api.predicting.new_text import Columns, Form
from sentlm.errors import InputError
from sentlm.stages.kept.card import CARD, Card, require_new_folder
from sentlm.sweep.store.paths import Store


def predict(
    source: str,
    file: Path,
    terms: Mapping[str, str],
    out: Path | None,
    *,
    store: Path | None,
    columns: Columns,
    encoding: str | None,
    force: bool,
    trust_code: bool,
    tell: Tell,
) -> None:
    """Label a file with the model of a sweep's entry, or with that in a saved folder."""
    run = None
    if (Path(source) / CARD).is_file():
        if terms:
            raise InputError(f"{source} holds one model, so there is nothing for terms to choose. Leave them out.")
        card = Card.read(Path(source))
        form = Form(card.task, card.columns)
    else:
        run = StoredRun.find(source, Store(store), terms)
        form = run.form
    text = new_text.read_file(file, form, columns, encoding)
    labelled_rows.check_destination(file, out, text)
    model = run.open(force=force, tell=tell) if run else Model.load(source, trust_code=trust_code)
    model.write_labelled(text, out)


def save(
    sweep: str, folder: Path, terms: Mapping[str, str], *, store: Path | None, force: bool, tell: Tell
) -> str | None:
    """Save the model of a sweep's entry. Returns the call by which a library opens the folder, if one does."""
    require_new_folder(folder)
    return StoredRun.find(sweep, Store(store), terms).open(force=force, tell=tell).save(folder)
