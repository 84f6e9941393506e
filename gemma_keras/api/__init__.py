"""The Python face of the same parts that the commands use."""
