"""How do the raters behave?"""
