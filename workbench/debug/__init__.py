"""Tools that find out why a model is wrong or slow."""
