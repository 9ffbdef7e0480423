"""The hip-generate tool. Its interface is the command line; see docs/generate.md."""
