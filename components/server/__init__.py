"""`sparsefx serve`: an exported model behind TF Serving's REST protocol."""
