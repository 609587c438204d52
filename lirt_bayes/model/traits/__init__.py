"""The trait's distribution over the occasions."""
