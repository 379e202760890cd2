"""The one agent loop. It knows no Role, and keeps nothing in memory that the database lacks."""
