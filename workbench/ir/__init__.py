"""The graph that scripts, traces, lazy functions and the compiler all print and draw."""
