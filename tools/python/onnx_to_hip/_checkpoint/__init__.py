"""Hugging Face checkpoints: finding them, and reading what they compute."""
