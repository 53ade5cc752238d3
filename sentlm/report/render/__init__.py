"""Writes exhibits as LaTeX, CSV, Markdown, figures, a page or terminal output."""
