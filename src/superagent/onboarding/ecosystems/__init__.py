"""One function for each ecosystem. Each returns its Recipe for a folder, or None if the folder is not of its kind."""
