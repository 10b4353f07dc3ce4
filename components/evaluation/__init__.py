"""How good an exported model is, on labelled rows."""
