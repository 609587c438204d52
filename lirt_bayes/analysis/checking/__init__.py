"""Does the model fit?"""
