"""From results to numbers: chosen settings, means and statistics."""
