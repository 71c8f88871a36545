"""Making, copying and converting tensors, and asking what they are."""
