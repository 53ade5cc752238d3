"""From a sweep file to a manifest."""
