"""Opens a sweep's results, in a store or in an archive."""
