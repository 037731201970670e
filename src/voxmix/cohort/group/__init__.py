"""The table and the page that summarise a study."""
