"""The user's code: which of it a stage reaches, and how a run is held to the copy that was frozen at launch."""
