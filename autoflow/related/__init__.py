"""Features from related tables: links, cut-offs, aggregates, and the same as SQL."""
