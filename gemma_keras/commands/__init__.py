"""The commands: a short function each, which reads from top to bottom. None imports another."""
