"""Reading what releases before the database left behind: their state files and their logs."""
