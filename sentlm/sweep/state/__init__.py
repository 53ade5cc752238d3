"""From a manifest and the store to what runs next: the runs' states, retries, the launch's health and the queue."""
