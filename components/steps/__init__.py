"""The steps, each written once: a function of its settings, its input folders and its output folders."""
