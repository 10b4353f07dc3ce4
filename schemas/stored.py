"""`load_specs` is public in `sparsefx.schemas` but reads files, hence this one import from a layer above."""

from sparsefx.components.records.specs import load_specs

__all__ = ["load_specs"]
