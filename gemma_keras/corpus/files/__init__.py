"""From files on disk or in a zip to bytes and text."""
