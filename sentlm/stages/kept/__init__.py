"""Models that runs kept: what describes one, how it computes on new text, and how it is saved to stand alone."""
