"""Three ways to the same model: plain, on a grid, and guided."""
