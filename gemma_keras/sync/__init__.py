"""Keeping a project's translations up to date with their sources, without ever losing what a person wrote."""
