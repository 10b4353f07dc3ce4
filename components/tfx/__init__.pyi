from .artifact_types import Vocabulary as Vocabulary
from .components import EpisodeGen as EpisodeGen
from .components import MeanGen as MeanGen
from .components import SparseExampleGen as SparseExampleGen
from .components import SparseTransform as SparseTransform
from .components import SpecGen as SpecGen
from .running import run_component as run_component
