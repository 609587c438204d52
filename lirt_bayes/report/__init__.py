"""Plots, HTML reports and result folders."""
