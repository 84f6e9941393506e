"""Hugging Face folders, for transformers and vLLM."""
