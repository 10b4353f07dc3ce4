from .applying import apply as apply
from .orchestrators.tfx import create_pipeline as create_pipeline
from .running import run as run
