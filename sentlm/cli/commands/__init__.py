"""The commands. Each parses its arguments, calls `sentlm.api` and prints."""
