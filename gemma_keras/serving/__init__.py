"""The server: LibreTranslate's routes and a page, over one thread that runs the model."""
