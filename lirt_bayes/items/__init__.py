"""Item types: how a response follows from a location."""
