from .applying import apply as apply
from .evaluating import evaluate as evaluate
from .exporting import export_model as export_model
from .exporting import features_from_sklearn as features_from_sklearn
from .orchestrators.tfx import create_components as create_components
from .orchestrators.tfx import create_pipeline as create_pipeline
from .predicting import predict as predict
from .running import run as run
