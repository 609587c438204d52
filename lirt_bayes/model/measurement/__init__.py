"""The items: their versions, slopes and thresholds."""
