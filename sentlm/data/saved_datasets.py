"""The former place of `sentlm.text.saved_datasets`."""

from sentlm.text.saved_datasets import SHARDS, cause_of, is_saved, library  # noqa: F401
