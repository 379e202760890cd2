"""The database: tables, transactions, inboxes, and the engine that schedules work from them."""
