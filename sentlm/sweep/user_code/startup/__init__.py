"""What runs inside the user's own Python processes, which may be of another version and lack sentlm.

This folder is put on their PYTHONPATH. So its modules use only the standard library of Python 3.8, import little, and
have names that no project would.
"""
