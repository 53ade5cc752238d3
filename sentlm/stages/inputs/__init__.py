"""From a name in a sweep file to an `Input`, and from that to what a run reads."""
