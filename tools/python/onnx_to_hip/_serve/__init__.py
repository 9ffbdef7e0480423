"""hip-serve: an OpenAI-compatible server."""
