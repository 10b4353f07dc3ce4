"""The steps: a module or a folder for each. `step.py` says what one declares, and `catalog.py` lists them."""
