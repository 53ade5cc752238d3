"""What counts as a secret, and what takes its place."""

import json
import os

import pytest

from sentlm.errors import InputError
from sentlm.utils.redaction import (
    concealed_environment,
    holds_secret,
    redacted,
    redacted_data,
    redacted_output,
    revealed,
)

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"


@pytest.mark.parametrize(
    ("name", "value", "in_a_sweep"),
    [
        ("AZURE_OPENAI_KEY", KEY, "<secret:AZURE_OPENAI_KEY>"),
        ("JUDGE_KEY", KEY, "<secret:JUDGE_KEY>"),
        ("OPENAI_API_KEY_PROD", KEY, "<secret:OPENAI_API_KEY_PROD>"),
        ("PGPASSWORD", "hunter2", "<secret:PGPASSWORD>"),
        ("MY_TOKEN", "some-long-words", "<secret:MY_TOKEN>"),
        ("ANYTHING", "hf_" + "aB3" * 11, "<secret:ANYTHING>"),
        ("DB", f"postgres://bob:{KEY}@2@db/x", "postgres://bob:<secret:DB:password>@db/x"),
        ("DB", "postgres://bob:{}@db/x".format("%40bcDEF123x"), "postgres://bob:<secret:DB:password>@db/x"),
        ("DB", "postgres://bob:{}@db/x".format("$bcDEF123x"), "postgres://bob:<secret:DB:password>@db/x"),
        ("BLOB", f"https://h/a.zip?v=2&sig={KEY}", "https://h/a.zip?v=2&sig=<secret:BLOB:sig>"),
        ("REPO", f"https://{KEY}@h/a.git", "https://<secret:REPO:token>@h/a.git"),
    ],
)
def test_a_secret_of_the_environment_has_a_placeholder_that_gives_it_back(monkeypatch, name, value, in_a_sweep):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the value too
    monkeypatch.setenv(name, value)
    with concealed_environment():
        assert os.environ[name] == in_a_sweep
    assert os.environ[name] == value
    assert revealed({"given": [in_a_sweep]}) == {"given": [value]}
    assert redacted(f"saw {value} here") == f"saw {in_a_sweep} here"
    monkeypatch.delenv(name)
    with pytest.raises(InputError, match=f"Export {name}"):
        revealed(in_a_sweep)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATA", f"/scratch/{KEY}"),
        ("REVISION", KEY),
        ("max_tokens", "100000000"),
        ("tokenizer", "bert-base-uncased"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("sort_key", "dev_accuracy"),
        ("cache_key", KEY),
        ("model_key", "Meta-Llama-3-8B-Instruct"),
        ("token_accuracy", "0.8333333333333334"),
        ("text_key", "sentence1"),
        ("eos_token", "<|endoftext|>"),
        ("HF_TOKEN_PATH", "/home/bob/token"),
        ("credentials", "service-account.json"),
        ("endpoint", "https://host:8080/a@b?key=sentence1&max_tokens=100000000"),
        ("url", "https://${oc.env:USER}:${oc.env:PASSWORD}@host/a"),
        ("repository", "ssh://git@host/a.git"),
        ("task", "task-specific-finetuning20240101abcdefgh"),
    ],
)
def test_what_only_looks_like_a_secret_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with concealed_environment():
        assert os.environ[name] == value
    data = {name: value, "command": [f"--{name}", value, f"--{name}={value}"]}
    assert redacted_data(data) == data


def test_names_and_scores_under_a_doubtful_key_stay_as_they_are():
    data = {"text_key": "sentence1lemmatized", "model_key": "Llama31Instruct8B", "pass_rate": "66.66666666666667%"}
    data["command"] = ["--s3_key=data/train20240101.csv"]
    assert redacted_data(data) == data


def test_an_example_in_a_comment_is_no_secret():
    assert not holds_secret("# https://USERNAME:PASSWORD@host or https://user:yourpassword@host", is_code=True)


def test_a_plain_password_does_not_change_the_words_that_equal_it(monkeypatch):
    monkeypatch.setenv("UNUSED_PASSWORD", "postgres")
    assert redacted_data({"postgres": "postgres"}) == {"postgres": "postgres"}


def test_a_secret_is_found_however_it_is_quoted(monkeypatch):
    monkeypatch.setenv("A_PASSWORD", password := 'pä"ss\\word/1')
    for text in (json.dumps(password), repr(password), "'p%C3%A4%22ss%5Cword%2F1'"):
        assert redacted(text)[1:-1] == "<secret:A_PASSWORD>"


def test_an_old_record_is_redacted_without_its_environment():
    record = {
        "params": {"api_key": KEY, "url": "https://bob:hunter2@host/a", "lr": 0.1},
        "command": ["python", "--token", KEY, "--fast"],
        "overrides": [f"vars.key={KEY}"],
    }
    assert redacted_data(record) == {
        "params": {"api_key": "<secret>", "url": "https://bob:<secret>@host/a", "lr": 0.1},
        "command": ["python", "--token", "<secret>", "--fast"],
        "overrides": ["vars.key=<secret>"],
    }


def test_a_runs_output_is_redacted_in_names_texts_and_lists(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    hidden = "<secret:JUDGE_KEY>"
    assert redacted_output({"f1": 0.5, "dev": {"f1": [1, 2]}}) == {"f1": 0.5, "dev": {"f1": [1, 2]}}
    assert redacted_output({f"f1 {KEY}": 0.5}) == {f"f1 {hidden}": 0.5}
    assert redacted_output({"argv": [1, KEY]}) == {"argv": [1, hidden]}
