"""The steps as TFX components."""

import lazy_loader

# The public names stand in __init__.pyi, and are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
