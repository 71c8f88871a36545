"""Tensors that are made of other tensors: sparse ones and quantized ones."""
