"""From a store's results to selection, statistics, tables, figures and a page. Importing the package is light."""
