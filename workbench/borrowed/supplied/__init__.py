"""The code behind the further names of `torch`, one file for each topic."""
