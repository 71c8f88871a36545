"""Everything about a tensor except its values: dtype, device, shape, strides and names."""
