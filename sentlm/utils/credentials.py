"""Recognises tokens, keys and passwords: by the name that they are given under, by their form, or inside a URL.

A mistake costs either way. A secret that is missed is stored. An ordinary value that is taken for one stays out of run
ids, so that a change of it goes unnoticed. So a sweep may not take a long value from a name that could mean either,
such as `X_KEY`, and elsewhere such a name is judged by its value.
"""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_PASSWORD_NAME = re.compile(r"(password|passwd|passphrase|_pwd|(db|sql|smtp|mail|proxy|ftp|redis|user)_pass)(_\d+)?$")
_SECRET_NAME = re.compile(
    r"(secret|jwt|credentials?|api_?key(_[a-z]+)?|(^|_)(api|access|secret|private|auth|account|subscription|bearer|refresh"
    r"|openai|azure|anthropic|cohere|gemini|aws|hf|hub|wandb|github|gitlab)_?(key|token))(_?\d+)?$"
)
_ORDINARY_NAME = re.compile(
    r"(^|_)(sort|cache|group|partition|public|run)_key$|_(file|path|dir)$"
    r"|(^|_)(bos|eos|pad|unk|sep|cls|mask|stop|start|end|special|pool|pooling)_token$"
)
_DOUBTFUL_NAME = re.compile(
    r"(^|_)(key|apikey|token|secret|password|pass|pat|auth|authorization|credential|sig|signature|webhook)\d*(_|$)"
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-")
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z0-9]{12}|[A-Za-z]{24}|" + _UUID.pattern)
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d{1,3})? ?%?")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SYLLABLES_OF_A_NAME = 6
"""`Llama31Instruct8B` has five runs of letters or digits, and a random key of its length about eight."""
_STAND_IN_FOR_A_PASSWORD = re.compile(r"\$[A-Z_][A-Z\d_]*|.*\$\{.*|\{[^{}]*\}|<.*|\[\w+\]|%s|%\(\w+\)s|\*+")
_EXAMPLE = re.compile(r"(?i)passw(or)?d|token|secret")
_STAND_IN = re.compile(r"<secret[:>]|\$\{|^[$<{\[%*`]|^([A-Z]+(_[A-Z]+)+|(?i:true|false|yes|no|on|off|none|null))$")
"""A placeholder, a variable's name, a switch or a special token such as `[PAD]`, where a secret could have stood."""

_IN_URL = re.compile(
    r"://(?:(?:\$?\{[^}\s]*\}|<secret[^>\s]*>)|(?P<user>[^\s/?#:@\"'<{]*))(?::(?P<password>[^\s/?#\"]+))?@"
)
_ASSIGNMENT = re.compile(r"(?<![\w-])(?P<name>[\w-]{1,64})=(?=[\"']?(?P<value>[^\s\"'&;,)]{1,4096}))")
_BEARER = re.compile(r"Bearer ([\w.~+/=-]{16,})")
_ISSUED = re.compile(
    r"(?<![A-Za-z0-9])(hf_[A-Za-z0-9]{30,}|sk-(?=[\w-]*[A-Za-z0-9]{20})[\w-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}"
    r"|github_pat_\w{30,}|glpat-[\w-]{20,}|AIza[\w-]{35}|xox[abp]-[\w-]{20,})"
)
SIGNS = ("@", "=", "Bearer ", "hf_", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "AIza", "xox")
"""`found_in` finds nothing in a text that has none of these."""


class Found(NamedTuple):
    """A secret within a text."""

    kind: str
    """`password`, `token`, or the name that it is assigned to."""
    start: int
    end: int


def is_guessable(value: str) -> bool:
    """Whether a value is so short or so plain, like `postgres`, that a text may hold it by chance."""
    return len(value) < 8 or (len(value) <= 10 and value.isalpha() and value.islower())


@lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower().strip("_")


def _is_path(value: str) -> bool:
    if value.endswith((".json", ".txt", ".yaml", ".yml", ".pem", ".env")):
        return True
    return value.startswith(("/", "~/", "./", "../")) and ("." in value or os.path.lexists(value))


def _is_named_as_secret(name: str, value: str) -> bool:
    if not value or _ORDINARY_NAME.search(name) or _is_path(value):
        return False
    return _plainly_names_a_secret(name) or bool(_DOUBTFUL_NAME.search(name) and _is_drawn_at_random(value))


def _plainly_names_a_secret(name: str) -> bool:
    return bool(_PASSWORD_NAME.search(name) or _SECRET_NAME.search(name))


def _is_drawn_at_random(value: str) -> bool:
    syllables = (len(_SYLLABLE.findall(word)) for word in _LONG_WORD.findall(value))
    return max(syllables, default=0) > _SYLLABLES_OF_A_NAME or bool(_UUID.search(value))


def is_doubtful_variable(name: str, value: str) -> bool:
    """Whether neither its name nor its form settles if an environment variable is a secret."""
    plain = _snake_case(name)
    if _plainly_names_a_secret(plain) or _ORDINARY_NAME.search(plain) or _is_path(value) or found_in(value):
        return False
    may_be_a_key = _DOUBTFUL_NAME.search(plain) and _RANDOM.search(value) and not _NUMBER.fullmatch(value)
    return bool(may_be_a_key) or is_secret_variable(name, value)


def is_secret_variable(name: str, value: str) -> bool:
    """Whether the whole value of an environment variable is a secret."""
    name = _snake_case(name)
    is_token = name.endswith("token") and not _ORDINARY_NAME.search(name) and re.fullmatch(r"[\w.:+=-]{12,}", value)
    return bool(is_token) or _is_named_as_secret(name, value)


def is_secret_setting(name: str, value: str) -> bool:
    """Whether a value that is written after a key or a flag is a secret. A dummy, as in `api_key: EMPTY`, is not."""
    name = _snake_case(name)
    is_plain = is_guessable(value) or " " in value
    if _STAND_IN.search(value) or (is_plain and not _PASSWORD_NAME.search(name)):
        return False
    return _is_named_as_secret(name, value)


def _candidates(text: str, is_code: bool) -> Iterator[Found]:
    for match in _IN_URL.finditer(text):
        if len(match["user"] or "") >= 20 and _RANDOM.search(match["user"]):
            yield Found("token", *match.span("user"))
        password = match["password"]
        is_example = is_code and password and (is_guessable(password) or _EXAMPLE.search(password))
        if password and not _STAND_IN_FOR_A_PASSWORD.fullmatch(password) and not is_example:
            yield Found("password", *match.span("password"))
    for match in _ISSUED.finditer(text):
        yield Found("token", *match.span())
    for match in _BEARER.finditer(text):
        if _RANDOM.search(match[1]):
            yield Found("token", *match.span(1))
    if not is_code:
        for match in _ASSIGNMENT.finditer(text):
            if not is_guessable(match["value"]) and is_secret_setting(match["name"], match["value"]):
                yield Found(match["name"], *match.span("value"))


def found_in(text: str, *, is_code: bool = False) -> list[Found]:
    """The secrets that show by their form or their place in a text, in order and without overlap.

    In code, `api_key=settings.key` and `://user:password@` in a comment are no secrets.
    """
    if not any(sign in text for sign in SIGNS):
        return []
    secrets: list[Found] = []
    for candidate in sorted(_candidates(text, is_code), key=lambda found: (found.start, -found.end)):
        if not secrets or candidate.start >= secrets[-1].end:
            secrets.append(candidate)
    return secrets
