"""Alembic migrations. `jobcast.store.database.open_database` applies them."""
