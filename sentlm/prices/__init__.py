"""What runs will cost. A run's time is its units of work times the seconds a unit that finished runs took.

`groups` asks the stages for their units, `rates` finds the seconds a unit, and `pricer` multiplies the two for any set
of runs. `estimate` adds up the figures of `plan`, and `timing` has the short runs of `sentlm time`.
"""
