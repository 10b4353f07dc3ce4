"""One file a kind of feature: its options, its raw form, its transform and its serving side."""
