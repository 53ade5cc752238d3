"""Downloads, against a server on loopback."""

import dataclasses
import hashlib
import io
import os
import random
import shutil
import socket
import ssl
import subprocess
import tarfile
import zipfile

import pytest

from sentlm.data import download
from sentlm.data.datasets.known import KNOWN
from sentlm.errors import MissingInput
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from tests.data.samples import EXPECTED, FILES, catalogue_of, records, stories, write
from tests.servers import Quiet, serving
from tests.support import require

SPLITS = ("train", "dev", "test")
STAGE = """
from sentlm.stages.inputs.datasets import dataset_input, load_dataset
from sentlm.sweep.stage import Stage

class Count(Stage):
    dataset: str

    def needs(self, catalogue):
        return {"data": dataset_input(catalogue, self.dataset)}

    def run(self, context):
        return {"test": len(load_dataset(context.inputs["data"]).splits["test"])}
"""


class Handler(Quiet):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path[1:])
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + 10 * ("cut" in self.path)))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(Handler) as running:
        running.files, running.asked = {}, []
        yield running


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(files, links=()):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content.encode()), 0o600
            archive.addfile(member, io.BytesIO(content.encode()))
    return stream.getvalue()


def serve_as(monkeypatch, server, name, files, digests=None):
    server.files |= files
    downloads = {f"{server.url}/{file}": (digests or {}).get(file) for file in files}
    monkeypatch.setitem(KNOWN, name, dataclasses.replace(KNOWN[name], downloads=downloads))


PUBLIC = {
    "csabstruct": {f"{split}.jsonl": FILES["csabstruct"][3].encode() for split in SPLITS},
    "anli": {"anli.zip": zipped({f"anli_v1.0/R1/{split}.jsonl": FILES["anli release"][3] for split in SPLITS})},
    "sind": {"SIS.tar.gz": tarred({f"sis/{split}.story-in-sequence.json": FILES["vist"][3] for split in SPLITS})},
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_dataset_is_downloaded_once_and_never_by_a_plan(tmp_path, monkeypatch, server, name):
    serve_as(monkeypatch, server, name, PUBLIC[name])
    assert dataset_input(catalogue_of(tmp_path), name).missing
    assert server.asked == []
    for _ in range(2):
        catalogue = catalogue_of(tmp_path, download=True, **{name: {"as_published": True}})
        dataset = load_dataset(dataset_input(catalogue, name).location)
        assert records(dataset) == sorted(EXPECTED[dataset.task])
    assert len(server.asked) == len(PUBLIC[name])
    assert os.listdir(tmp_path / "data") == [name]


def test_an_entry_can_have_its_own_address(tmp_path, server):
    server.files["my%20stories.txt"] = stories(10).encode()
    mine = {"task": "ordering", "url": f"{server.url}/my%20stories.txt"}
    assert not dataset_input(catalogue_of(tmp_path, download=True, mine=mine), "mine").missing
    assert os.listdir(tmp_path / "data/mine") == ["my stories.txt"]


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("test.jsonl", None, "404"),
        ("cut.jsonl", b"{}", "sent 2 of 12 bytes"),
        ("test.jsonl", b"<!DOCTYPE html><p>Sign in", "web page"),
        ("test.jsonl", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("checked.jsonl", b"other bytes", "SHA-256 differs"),
        ("all.zip", b"PK\x03\x04 damaged", "could not unpack"),
        ("all.zip", zipped({"../outside.txt": "x"}), "outside its folder"),
        ("all.tar.gz", tarred({"a/../../outside.txt": "x"}), "outside its folder"),
    ],
    ids=range(8),
)
def test_a_failed_download_leaves_nothing_and_says_how_to_get_it(tmp_path, monkeypatch, server, file, content, reason):
    digests = {"checked.jsonl": hashlib.sha256(b"these bytes").hexdigest()}
    serve_as(monkeypatch, server, "csabstruct", {"train.jsonl": b"{}", file: content}, digests)
    missing = dataset_input(catalogue_of(tmp_path, download=True), "csabstruct").missing
    assert reason in missing
    assert f"sequential_sentence_classification in {tmp_path}/data/csabstruct" in missing
    assert os.listdir(tmp_path / "data") == []


def test_a_server_that_never_answers_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(MissingInput, match="timed out"):
        download.download(f"http://127.0.0.1:{silent.getsockname()[1]}/a.txt", tmp_path / "a.txt")
    assert os.listdir(tmp_path) == []


def test_files_that_are_there_are_never_replaced(tmp_path, monkeypatch, server):
    serve_as(monkeypatch, server, "sind", PUBLIC["sind"])
    write(tmp_path, {"data/sind/dev.tsv": stories(5)})
    assert "has no train or test split" in dataset_input(catalogue_of(tmp_path, download=True), "sind").missing
    assert server.asked == []


def test_an_archive_makes_no_links_follows_the_umask_and_has_a_size_limit(tmp_path, monkeypatch):
    write(tmp_path, {"a.tar.gz": tarred({"up/file.txt": "twelve bytes"}, links=[("up", "..")])})
    download.unpack(tmp_path / "a.tar.gz", tmp_path / "out")
    assert sorted(os.listdir(tmp_path)) == ["a.tar.gz", "out"]
    assert (tmp_path / "out/up/file.txt").stat().st_mode == (tmp_path / "a.tar.gz").stat().st_mode
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 11)
    with pytest.raises(MissingInput, match="holds more than"):
        download.unpack(tmp_path / "a.tar.gz", tmp_path / "again")


def test_offline_mode_opens_no_connection(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTLM_OFFLINE", "1")
    monkeypatch.setattr(download, "_save", lambda *arguments: pytest.fail("it tried to connect"))
    assert "SENTLM_OFFLINE is set" in dataset_input(catalogue_of(tmp_path, download=True), "anli").missing


def test_fetch_downloads_what_is_public_and_says_how_to_get_the_rest(project, server):
    server.files["all.zip"] = zipped({f"v1/{split}.txt": stories(4, start=9 * n) for n, split in enumerate(SPLITS)})
    write(project.folder, {"counting.py": STAGE})
    experiment = {"stage": "counting:Count", "grid": {"dataset": ["sind", "rocstories"]}}
    project.write("s.yaml", {"datasets": {"sind": {"url": f"{server.url}/all.zip"}}, "experiments": {"x": experiment}})
    done = project.sentlm("fetch", "s.yaml", status=None)
    assert "Fill in the request form" in done.stdout + done.stderr
    project.sentlm("run", "s.yaml", "--workers", "1", status=1)
    assert [(row["params"]["dataset"], row["metrics"]) for row in project.results("s.yaml")] == [("sind", {"test": 4})]
    assert server.asked == ["/all.zip"]


def test_a_download_follows_the_umask(tmp_path, server):
    server.files["a.txt"] = b"text"
    download.download(f"{server.url}/a.txt", tmp_path / "a.txt")
    (tmp_path / "b.txt").touch()
    assert (tmp_path / "a.txt").stat().st_mode == (tmp_path / "b.txt").stat().st_mode


def test_two_addresses_with_one_file_name_do_not_overwrite_each_other(tmp_path, server):
    server.files.update({"train/data.txt": b"One.", "test/data.txt": b"Two."})
    with pytest.raises(MissingInput, match=r"test/data\.txt: an earlier address gave a data\.txt too"):
        download.download_folder([f"{server.url}/{name}" for name in server.files], tmp_path / "mine")
    assert not (tmp_path / "mine").exists()


def test_an_xz_archive_that_is_damaged_far_from_its_start_is_refused(tmp_path):
    content, path = random.Random(0).randbytes(200_000).hex().encode(), tmp_path / "data.tar.xz"
    with tarfile.open(path, "w:xz", preset=0) as archive:
        member = tarfile.TarInfo("train.txt")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    packed = path.read_bytes()
    path.write_bytes(packed[:100_000] + bytes(1000) + packed[101_000:])
    with pytest.raises(MissingInput, match=r"could not unpack data\.tar\.xz"):
        download.unpack(path, tmp_path / "unpacked")


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_certificate_that_the_user_names_is_trusted(tmp_path, monkeypatch, variable):
    require(shutil.which("openssl"), "needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    with serving(Handler, tls) as secure:
        secure.files, secure.asked = {"a.txt": b"some text"}, []
        with pytest.raises(MissingInput, match="certificate verify failed"):
            download.download(f"{secure.url}/a.txt", tmp_path / "a.txt")
        monkeypatch.setenv(variable, str(certificate))
        download.download(f"{secure.url}/a.txt", tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_bytes() == b"some text"


def test_another_archive_at_anlis_address_is_refused(tmp_path, server, monkeypatch):
    (digest,) = KNOWN["anli"].downloads.values()
    server.files["anli_v1.0.zip"] = zipped({"anli_v1.0/R1/train.jsonl": "{}"})
    here = dataclasses.replace(KNOWN["anli"], downloads={f"{server.url}/anli_v1.0.zip": digest})
    monkeypatch.setitem(KNOWN, "anli", here)
    assert "the SHA-256 differs" in dataset_input(catalogue_of(tmp_path, download=True), "anli").missing
