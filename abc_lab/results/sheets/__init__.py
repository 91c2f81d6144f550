"""Files that may have passed through a spreadsheet."""
