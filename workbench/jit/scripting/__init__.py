"""Scripts from live Python: what its functions, classes and modules mean to the compiler."""
