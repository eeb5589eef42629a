"""What `trimtab config` shows, as data."""
