"""Signs in to the clouds that host models. Each module has `provider`, and is imported only if it is used."""
