"""What people open in a browser or a spreadsheet. In both, text stays text."""
