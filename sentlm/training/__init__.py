"""The one training loop. `recipe` and `feasibility` are safe to import while planning; the others load torch."""
