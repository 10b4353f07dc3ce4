"""The figures of a feature in a split, and what the report shows and finds in them."""
