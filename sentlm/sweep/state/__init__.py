"""From a manifest and the store to what runs next."""
