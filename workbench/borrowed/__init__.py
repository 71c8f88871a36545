"""All that exists only so that code written for PyTorch runs unedited.

| File | Job |
| --- | --- |
| `finder.py` | Makes `import torch` give workbench |
| `names.py` | What `torch` has there besides workbench's own names |
| `supplied/` | The code behind those names |
| `run.py`, `check.py`, `placeholder.py` | Commands of `python -m workbench` |
"""
