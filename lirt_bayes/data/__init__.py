"""Files and DataFrames in, one validated set of responses out."""
