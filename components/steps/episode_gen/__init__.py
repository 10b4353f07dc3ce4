"""EpisodeGen: few-shot episodes of transformed rows."""
