from sentlm.data.datasets import docstrings
from sentlm.stages.inputs.datasets import dataset_input, dataset_summary, load_dataset
from tests.data.samples import write

MODULE = '''
"""A summary.

The file is opened. Its lines
are read. It is closed.

>>> one. Two. Three. Four.

Only one. And two.
"""
raise SystemExit("this module must never be imported")

class Reader:
    if True:
        def read(self):
            """The file is opened. Its lines are read. It is left open."""

    async def write(self):
        """A lock is taken. The text is written. The lock is released."""
'''


def test_prose_is_taken_once_without_importing(tmp_path):
    write(tmp_path, {"a.py": MODULE, "b.py": MODULE, "c.py": "def broken("})
    assert [document.texts for document in docstrings.documents(sorted(tmp_path.iterdir()))] == [
        ("The file is opened.", "Its lines are read.", "It is closed."),
        ("A lock is taken.", "The text is written.", "The lock is released."),
    ]


def test_the_standard_library_gives_a_dataset_on_a_bare_machine(catalogue):
    dataset = load_dataset(dataset_input(catalogue, "docstrings").location)
    examples = [example for split in dataset.splits.values() for example in split]
    assert len(examples) > 500
    assert all(3 <= len(example.sentences) <= 10 for example in examples)
    assert dataset_summary(catalogue, "docstrings")["overlap"] == {}
