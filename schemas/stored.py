"""`load_specs` was released under `sparsefx.schemas`, hence this one import against the flow."""

from sparsefx.components.records.specs import load_specs

__all__ = ["load_specs"]
