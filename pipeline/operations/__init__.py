"""Running a home: its servers, health, backups and retention."""
