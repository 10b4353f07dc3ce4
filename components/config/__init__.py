"""The config: its keys, and how it is read from YAML or from a dict."""
