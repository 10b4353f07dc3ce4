"""The steps as TFX components."""
