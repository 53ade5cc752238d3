"""Sentences in, vectors out: the encoder catalogue, layers and poolings, and the vector cache."""
