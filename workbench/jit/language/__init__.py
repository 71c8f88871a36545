"""The script language: from Python's syntax tree to a typed graph, and back to text.

One compiler reads source given as text, live functions and the code in archives. They differ only
in their `Scope`, which says what a name that is not a variable means.
"""
