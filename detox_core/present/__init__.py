"""Words, tables, charts, HTML and the report, for the terminal, pages and notebooks alike."""
