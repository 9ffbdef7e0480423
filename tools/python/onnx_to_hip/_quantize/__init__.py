"""The qmoe-quantize tool. Its interface is the command line; see docs/quantize.md."""
