"""Locale files, which hold a text under each key. `base.py` has what they share, and each format has a module."""
