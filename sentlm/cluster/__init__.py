"""Where workers run, and what is submitted for them: on this machine (`local`) or on a cluster (`slurm`).

Both go through one reconciling step. `reconcile` gathers the `facts`, `decide` turns them into actions, and the
backend's scheduler carries those out.
"""
