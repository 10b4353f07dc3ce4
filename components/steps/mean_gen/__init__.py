"""MeanGen: weighted means of transformed features, by group."""
