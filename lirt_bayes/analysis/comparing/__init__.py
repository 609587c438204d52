"""Which model is better, and which items need splitting?"""
