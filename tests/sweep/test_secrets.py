"""Real sweeps that are given secrets, and a search of every byte that sentlm wrote for them."""

import base64
import hashlib
import io
import zipfile

import pytest

from tests.servers import Quiet, serving
from tests.support import Project

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
PASSWORD = "Tr0ub4dor{x}}3"
SHORT_PASSWORD = "hunter2"
ENVIRONMENT = {
    "AZURE_OPENAI_KEY": KEY,
    "DATABASE_URL": f"postgres://bob:{PASSWORD}@db/scores",
    "PROXY_PASSWORD": SHORT_PASSWORD,
}
FROM_ENVIRONMENT = "${oc.env:AZURE_OPENAI_KEY}"

CODE = """
import hashlib, logging, os
from sentlm import Stage

logging.basicConfig()

def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()

def careless(given, fail=False):
    print("given", given)
    logging.warning("given %r", given)
    if fail:
        os.environ["LOADED_API_KEY"] = loaded = os.environ["AZURE_OPENAI_KEY"][::-1]
        raise RuntimeError(f"refused {given}, {loaded} and {os.environ['DATABASE_URL']}")
    return {"f1": 0.5, "saw": digest(given), "config": {"given": given, "inherited": os.environ["AZURE_OPENAI_KEY"]}}

class Careless(Stage):
    given: str

    def run(self, context):
        context.details["given"] = [self.given]
        return {"f1": 0.5, "saw": digest(self.given)}

def encode(sentences, given):
    assert given == os.environ["AZURE_OPENAI_KEY"]
    return [[len(sentence), 1] for sentence in sentences]
"""
SCRIPT = """
import hashlib, json, sys

given, status, out = sys.argv[1:]
print("x" * 300, sys.argv, "y" * 200)
with open(out, "w") as stream:
    json.dump({"f1": 0.5, "saw": hashlib.sha256(given.encode()).hexdigest(), "argv": sys.argv}, stream)
sys.exit(int(status))
"""


def contents(content):
    """Some bytes, and those of every member if they are a zip archive."""
    yield content
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from contents(archive.read(name))


def holders(folder, *secrets):
    """The files below a folder that hold one of the secrets, in their name or their bytes."""
    return [
        str(path.relative_to(folder))
        for path in folder.rglob("*")
        if path.is_file()
        and any(secret.encode() in part for part in (bytes(path), *contents(path.read_bytes())) for secret in secrets)
    ]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", tmp_path / "written" / "store")
    project.env |= ENVIRONMENT
    project.write("mine.py", CODE)
    project.write("train.py", SCRIPT)
    return project


def test_runs_get_their_secrets_and_no_file_does(project):
    given = [FROM_ENVIRONMENT, "${oc.env:DATABASE_URL}", "http://bob:${oc.env:PROXY_PASSWORD}@proxy"]
    values = [KEY, ENVIRONMENT["DATABASE_URL"], f"http://bob:{SHORT_PASSWORD}@proxy"]
    project.write("days.txt", "It rained on Monday.\nTuesday was dry.\n")
    experiments = {
        "function": {"stage": "mine:careless", "grid": {"given": given, "fail": [False, True]}},
        "class": {"stage": "mine:Careless", "grid": {"given": given}},
        "script": {
            "command": ["python", "train.py", "{given}", "{status}", "{metrics}"],
            "grid": {"given": given, "status": [0, 1]},
        },
        "argument": {"command": ["python", "train.py", "${vars.database}", "0", "{metrics}"]},
        "vectors": {"stage": "embed", "params": {"encoder": "remote", "dataset": "days"}},
    }
    sweep = {
        "vars": {"database": "none"},
        "encoders": {"remote": {"function": "mine:encode", "params": {"given": FROM_ENVIRONMENT}}},
        "datasets": {"days": {"task": "sentences", "path": "days.txt"}},
        "experiments": experiments,
    }
    project.write("sweep.yaml", sweep)
    project.write("local.yaml", {"backend": "local", "retries": 0, "max_jobs": 1})
    written = project.store.parent

    said = [project.sentlm("run", "sweep", "vars.database=${oc.env:DATABASE_URL}", "--cluster", "local", status=1)]
    said.append(project.sentlm("status", "sweep", status=None))
    said.append(project.sentlm("export", "sweep", "--out", written / "archive.zip"))
    said.append(project.sentlm("report", "sweep", "--out", written / "report"))
    (written / "messages").write_text("".join(each.stdout + each.stderr for each in said))

    records = project.records().values()
    seen = sorted(record["metrics"]["saw"] for record in records if "saw" in record["metrics"])
    assert seen == sorted(map(digest, [*values * 3, ENVIRONMENT["DATABASE_URL"]]))
    assert sum(record["stage"] == "embed" for record in records) == 1
    assert (written / "report" / "index.html").exists()
    assert "RuntimeError" in said[1].stdout
    assert holders(written, KEY, KEY[::-1], "Tr0ub4dor", SHORT_PASSWORD) == []


def test_a_secret_that_a_subprocess_prints_in_two_writes_stays_out_of_the_log(project):
    source = """
    import subprocess
    def work(given):
        halves = given[:9], given[9:]
        subprocess.run(["sh", "-c", 'printf "the key is $0"; sleep 0.2; printf "$1"', *halves])
        return {}
    """
    project.write("talkative.py", source)
    experiment = {"stage": "talkative:work", "params": {"given": FROM_ENVIRONMENT}}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    project.sentlm("run", "sweep")
    [log] = project.store.glob("logs/*")
    assert "the key is <secret" in log.read_text() and holders(project.store, KEY) == []


@pytest.mark.parametrize("processes", [1, 2])
def test_a_short_password_that_a_subprocess_prints_stays_out_of_the_log(project, processes):
    source = """
    import subprocess
    from sentlm import Stage
    class Work(Stage):
        trains = True
        given: str
        def run(self, context):
            subprocess.run(["echo", "connecting with", self.given, "and hunter22"])
            return {}
    """
    project.write("talkative.py", source)
    experiment = {"stage": "talkative:Work", "params": {"given": "${oc.env:PROXY_PASSWORD}"}}
    project.write("sweep.yaml", {"experiments": {"e": experiment}})
    project.write("local.yaml", {"backend": "local", "processes": processes})
    project.sentlm("run", "sweep", "--cluster", "local")
    [log] = project.store.glob("logs/*")
    assert log.read_text().count("connecting with <secret:PROXY_PASSWORD> and hunter22\n") == processes


def test_a_new_key_keeps_the_ids_and_a_new_host_or_ordinary_value_does_not(project):
    def ids(**changes):
        project.env |= changes
        project.sentlm("run", "sweep")
        return set(project.records())

    project.env["SORT_KEY"] = "dev_accuracy"
    given = [FROM_ENVIRONMENT, "${oc.env:DATABASE_URL}", "${oc.env:SORT_KEY}"]
    project.write("sweep.yaml", {"experiments": {"a": {"stage": "mine:careless", "grid": {"given": given}}}})
    first = ids()
    as_if_typed = digest('mine:careless\n1\n"fail"=false\n"given"="dev_accuracy"\n')[:16]
    assert len(first) == 3 and as_if_typed[8:] in {run_id[8:] for run_id in first}
    assert ids(AZURE_OPENAI_KEY=KEY[::-1], DATABASE_URL="postgres://bob:another@db/scores") == first
    assert len(ids(SORT_KEY="dev_macro_f1", DATABASE_URL="postgres://bob:another@other/scores")) == 5

    del project.env["AZURE_OPENAI_KEY"]
    assert "Export AZURE_OPENAI_KEY" in project.sentlm("resume", "sweep", status=2).stderr


OTHER_KEY = "0a1b2c3d4e5f60718293a4b5c6d7e8f9"
"""No variable holds it."""


@pytest.mark.parametrize(
    ("experiment", "arguments"),
    [
        ({"params": {"given": KEY}}, []),
        ({"params": {"given": f"https://bob:{SHORT_PASSWORD}@host/data.zip"}}, []),
        ({"params": {"given": {"api_key": OTHER_KEY}}}, []),
        ({"stage": None, "params": {}, "command": ["python", "train.py", "--token", OTHER_KEY, "{metrics}"]}, []),
        ({}, [f"experiments.a.params.given={KEY}", "experiments.a.params.given=1"]),
        ({}, [f"experiments.a.params.given=[https://bob:{SHORT_PASSWORD}@host"]),
        ({}, [f"vars.password={SHORT_PASSWORD}"]),
        ({"resources": {"setup": [f"export K={FROM_ENVIRONMENT}"]}}, []),
        ({}, ["--cluster", "site"]),
    ],
    ids=["value", "url", "key", "flag", "replaced override", "broken override", "override", "resources", "profile"],
)
def test_a_secret_that_would_be_stored_is_refused_and_not_repeated(project, experiment, arguments):
    experiments = {"a": {"stage": "mine:careless", "params": {"given": "x"}} | experiment}
    project.write("sweep.yaml", {"vars": {"password": ""}, "experiments": experiments})
    project.write("site.yaml", {"backend": "local", "setup": [f"export JUDGE_KEY={OTHER_KEY}"]})
    said = project.sentlm("run", "sweep", *arguments, status=2).stderr
    assert "Export it" in said
    assert not any(secret in said for secret in (KEY, OTHER_KEY, SHORT_PASSWORD))
    assert holders(project.store.parent, KEY, OTHER_KEY, SHORT_PASSWORD) == []


@pytest.mark.parametrize(
    ("file", "addition", "message"),
    [
        ("mine.py", f"KEY = {KEY!r}", "mine.py holds a token"),
        ("train.py", f"URL = 'https://bob:{OTHER_KEY}@host'", "train.py holds a token"),
        ("mine.py", "def careless(given, other=os.environ['AZURE_OPENAI_KEY']): pass", "careless: other: this holds"),
    ],
    ids=["module", "script", "default"],
)
def test_a_secret_in_code_or_in_a_default_is_refused(project, file, addition, message):
    project.write(file, (project.folder / file).read_text() + addition)
    experiments = {
        "a": {"stage": "mine:careless", "params": {"given": "x"}},
        "b": {"command": ["python", "train.py", "x", "0", "{metrics}"]},
    }
    project.write("sweep.yaml", {"experiments": experiments})
    assert message in project.sentlm("run", "sweep", status=2).stderr
    assert holders(project.store.parent, KEY, OTHER_KEY) == []


def test_a_dataset_behind_a_password_is_downloaded(project):
    class Guarded(Quiet):
        def do_GET(self):
            allowed = self.headers["Authorization"] == f"Basic {base64.b64encode(f'bob:{KEY}'.encode()).decode()}"
            self.send_response(200 if allowed and self.path == "/days.csv" else 404)
            self.end_headers()
            self.wfile.write(
                "".join(["text,label\n", *(f"Day {day} was dry.,c{day % 2}\n" for day in range(40))]).encode()
            )

    with serving(Guarded) as server:
        url = server.url.replace("://", f"://bob:{FROM_ENVIRONMENT}@")
        sweep = {
            "encoders": {"remote": {"function": "mine:encode", "params": {"given": FROM_ENVIRONMENT}}},
            "datasets": {name: {"task": "classification", "url": f"{url}/{name}.csv"} for name in ("days", "absent")},
            "experiments": {"a": {"stage": "embed", "grid": {"encoder": ["remote"], "dataset": ["days", "absent"]}}},
        }
        project.write("sweep.yaml", sweep)
        said = project.sentlm("run", "sweep", status=None)
    assert len(project.records()) == 1, said.stdout + said.stderr
    assert "404" in said.stdout + said.stderr and KEY not in said.stdout + said.stderr
    assert holders(project.store.parent, KEY) == []


@pytest.mark.parametrize("value", ["qwen25coder7b", OTHER_KEY])
def test_a_variable_that_may_or_may_not_be_a_secret_is_refused(project, value):
    project.env["MODEL_KEY"] = value
    experiment = {"stage": "mine:careless", "params": {"given": "${oc.env:MODEL_KEY}"}}
    project.write("sweep.yaml", {"experiments": {"a": experiment}})
    said = project.sentlm("run", "sweep", status=2).stderr
    assert "Export it as MODEL_KEY_SECRET" in said and value not in said
