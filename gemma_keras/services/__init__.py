"""Kaggle, Hugging Face, W&B and Vertex: the hosted services."""
