"""What a user starts: the orchestrators and the command line."""
