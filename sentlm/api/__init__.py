"""What each command does, without parsing or printing. `sentlm.Sweep` and the command line both call it."""
