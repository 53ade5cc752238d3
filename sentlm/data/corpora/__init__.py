"""Corpora that train the decoder and the encoders. They may be far larger than memory."""
