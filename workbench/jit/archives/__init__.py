"""TorchScript files, both ways."""
