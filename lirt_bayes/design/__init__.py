"""A specification meets its data: item versions, constraints and identification checks."""
