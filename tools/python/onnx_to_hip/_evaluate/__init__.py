"""hip-eval: how well a model predicts a text, alone and beside a reference."""
