"""Every process of the tests imports this first, the ranks too."""

import atexit
import gc

# Python would spend seconds looking for garbage among torch's objects: while they are imported, and again at exit.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
