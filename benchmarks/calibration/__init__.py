"""The simulated studies of benchmarks/inference.py. Their data is drawn as arrays, and tested by the report."""
