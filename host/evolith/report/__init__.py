"""The HTML report, the plots, and the text formatting that they share with the command line."""
