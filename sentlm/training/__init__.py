"""The one training loop. `recipe` is safe to import while planning; the other modules load torch."""
