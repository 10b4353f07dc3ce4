"""What a user starts: whole pipelines, from Python or from the command line."""

from sparsefx.schemas.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {".running": ["run"], ".applying": ["apply"], ".on_tfx": ["create_pipeline"]}
)
