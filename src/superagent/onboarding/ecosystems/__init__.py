"""How each kind of project is usually installed and tested, for a repository whose CI does not say or does not work.

Each function returns its Recipes for a folder, best first, or none if the folder is not of its kind.
"""
