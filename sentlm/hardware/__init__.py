"""The processor or GPU that a run computes on."""
