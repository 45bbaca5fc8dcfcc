"""The HTML report: its figures, tables, plots and warnings, and the page that holds them."""
