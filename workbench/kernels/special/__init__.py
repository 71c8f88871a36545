"""Special functions as scalar formulas, built from what every back end has.

They work in float64, whatever they are given, and round once at the end. A part that needs a loop
is a plain Python routine, which is compiled into the kernel and can see only `math`.
"""
