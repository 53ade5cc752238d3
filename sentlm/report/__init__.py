"""From a store's results to selection, statistics, tables, figures and a page."""
