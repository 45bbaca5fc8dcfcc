"""Steps for dates, and for rows that come in time order."""
