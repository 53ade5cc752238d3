"""Strict YAML with line numbers, for sweep files, profiles and report files."""
