"""From numbers to what a report shows: tables, charts, correlations and findings."""
