"""From rows and records to pairs: which column or key holds what."""
