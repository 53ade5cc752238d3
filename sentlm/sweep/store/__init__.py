"""The store's format on disk."""
