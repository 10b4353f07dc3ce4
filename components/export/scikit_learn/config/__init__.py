"""A fitted ColumnTransformer as the features of a config."""
