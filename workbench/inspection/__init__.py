"""Reading a tensor for display, on the device that holds it."""
