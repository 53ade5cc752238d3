"""Ties each result to the code and data that made it.

A run's key is the hash of its stage, parameters and needs. A revision is one state of the user's code that the run can
reach. `ids` gives the run the id of a result that `judge` finds acceptable today, and otherwise an id that is free.
"""
