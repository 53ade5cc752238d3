"""Small helpers that know nothing of sweeps or models: safe file operations, wording, and shipped files."""
