"""The encodings of local files that stand in for an MTEB task."""

from importlib.util import find_spec

import pytest

from sentlm.errors import InputError
from sentlm.stages.inputs.mteb import mteb_input
from tests.data.samples import catalogue_of, write


@pytest.mark.skipif(not find_spec("mteb"), reason="needs the mteb extra")
def test_a_file_that_the_guess_would_garble_is_refused_until_it_is_utf8(tmp_path):
    rows = (f"Jedzenie było świetne.\tObsługa też jest miła, dziękuję.\t{number % 5}\n" for number in range(30))
    text = "sentence1\tsentence2\tscore\n" + "".join(rows)
    write(tmp_path / "mine", {"test.tsv": text.encode("cp1250")})
    with pytest.raises(InputError, match=r"test\.tsv: .*or cp1250, which give different texts\. Save it as UTF-8\.$"):
        mteb_input(catalogue_of(tmp_path), "STSBenchmark", str(tmp_path / "mine"))
    write(tmp_path / "mine", {"test.tsv": text.encode()})
    assert not mteb_input(catalogue_of(tmp_path), "STSBenchmark", str(tmp_path / "mine")).missing
