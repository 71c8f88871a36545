"""`wb.jit.trace`: run a program once, and keep the ops that it calls as a graph."""
