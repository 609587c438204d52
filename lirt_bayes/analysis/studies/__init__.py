"""What would a planned study find?"""
