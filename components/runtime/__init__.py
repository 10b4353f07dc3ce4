"""What a step runs on: the Beam runner, the cache, progress, users' code, and libraries' private APIs."""
