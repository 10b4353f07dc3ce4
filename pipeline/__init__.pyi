from .applying import apply
from .orchestrators.tfx import create_pipeline
from .running import run

__all__ = ["apply", "create_pipeline", "run"]
