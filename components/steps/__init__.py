"""The steps of a pipeline, each written once, on Beam."""
