"""The layers, one file for each topic. `workbench.nn` exports them all."""
