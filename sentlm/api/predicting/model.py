"""`sentlm.Model`: a trained model that labels new text, from a sweep's store or from a saved folder."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sentlm.api.predicting import labelled_rows, new_text
from sentlm.api.predicting.new_text import Form, NewText
from sentlm.data.records import Document
from sentlm.utils.wording import counted

if TYPE_CHECKING:
    import pandas as pd

    from sentlm.stages.kept.labelling import Labelled
    from sentlm.stages.kept.networks import Network

log = logging.getLogger(__name__)
T = TypeVar("T")
Location = str | os.PathLike[str]


class Model:
    """A trained model with its encoder. Get one from `Sweep.load`, or from `Model.load` for a saved folder."""

    def __init__(self, network: "Network", modules: Sequence[Path] = ()) -> None:
        """`modules` are the user's, which are saved with an encoder that is a function."""
        self._network, self._card, self._modules = network, network.card, modules

    @classmethod
    def load(cls, folder: Location, *, trust_code: bool = False) -> "Model":
        """The model that `save` wrote. An encoder that comes with Python code is opened only with `trust_code`."""
        from sentlm.stages.kept import saving

        path = Path(folder).expanduser()
        return cls(saving.open_folder(path, trust_code=trust_code), sorted((path / saving.CODE).glob("*")))

    def __repr__(self) -> str:
        return f"<Model for {self.task}: {self._card.run.get('name')}>"

    @property
    def task(self) -> str:
        """The task of the dataset that it was trained on."""
        return self._card.task

    @property
    def classes(self) -> list[str]:
        """The names of its classes. Ordering and regression have none."""
        return list(self._card.classes)

    @property
    def run_id(self) -> str:
        """The id of the run that trained it."""
        return str(self._card.run["id"])

    @property
    def metrics(self) -> dict[str, float]:
        """The validation and test scores of these very weights."""
        return dict(self._card.run["metrics"])

    def predict(self, texts: Iterable[str | Sequence[str]]) -> "pd.DataFrame":
        """A row for each text, with `predicted` and the probability of each class.

        Each of `texts` is a text, the list of its sentences or, for a pair, two texts. Where the task has a prediction
        for each sentence, a row is a sentence, with its `document` counted from 0, and its `text`.
        """
        import pandas as pd

        card = self._card
        rows: list[list[Any]] = []
        nothing: list[Any] = [None] + [float("nan")] * len(card.classes)
        number = 0
        for chunk in self._labelled(new_text.from_python(texts, card.task)):
            shares = [[]] * len(chunk.predicted) if chunk.probabilities is None else chunk.probabilities.tolist()
            items = ([label, *own] for label, own in zip(chunk.predicted, shares, strict=True))
            for examples in chunk.examples:
                if card.task_type.per_sentence:
                    rows += [[number, text, *next(items)] for example in examples for text in example.sentences]
                else:
                    rows.append(next(items) if examples else nothing)
                number += 1
        names = [labelled_rows.PREDICTED, *labelled_rows.probability_columns(card)]
        frame = pd.DataFrame(rows, columns=["document", "text", *names] if card.task_type.per_sentence else names)
        if isinstance(texts, pd.Series) and not card.task_type.per_sentence:
            frame.index = texts.index  # so that the answer can be joined to the caller's table
        return frame

    def predict_file(
        self,
        file: Location,
        out: Location,
        *,
        columns: Mapping[str, str | int | Sequence[str | int]] | None = None,
        encoding: str | None = None,
    ) -> None:
        """Write the rows of a file with their predictions, as `sentlm predict` does. `columns` is as a dataset's."""
        named = {role: [own] if isinstance(own, str | int) else own for role, own in (columns or {}).items()}
        given = {role: list(map(str, names)) for role, names in named.items()}
        path, destination = Path(file).expanduser(), Path(out).expanduser()
        text = new_text.read_file(path, Form(self.task, self._card.columns), given, encoding)
        labelled_rows.check_destination(path, destination, text)
        self.write_labelled(text, destination)

    def write_labelled(self, text: NewText, out: Path | None) -> None:
        """Label a file that is open already, and write it to `out`, or without that to standard output."""
        labelled_rows.write(self._labelled(text.documents), self._card, text, out)

    def _labelled(self, documents: Iterable[tuple[T, Document]]) -> Iterator["Labelled[T]"]:
        from sentlm.stages.kept.labelling import Labeller

        labeller, truncated_before = Labeller(self._network), self._network.truncated
        yield from labeller.label(documents)
        if count := labeller.counts["empty"]:
            log.warning("%s without text got no prediction.", counted(count, "document"))
        if count := labeller.counts["shortened"]:
            log.warning("%s cut to %d sentences, as in training.", counted(count, "document"), self._card.max_sentences)
        if count := self._network.truncated - truncated_before:
            log.warning("%s cut to the tokens that the encoder reads, as in training.", counted(count, "text"))

    def save(self, folder: Location) -> str | None:
        """Save it as a new folder that needs no store. Returns the call by which a library opens it, if one does."""
        from sentlm.stages.kept import saving

        return saving.save(self._network, Path(folder).expanduser(), self._modules)
