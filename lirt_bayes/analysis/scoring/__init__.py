"""Where does each person, and each group, stand?"""
