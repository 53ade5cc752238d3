"""How progress, problems and numbers look in a terminal."""
