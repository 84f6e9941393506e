"""Google's Flax releases, which are only read."""
