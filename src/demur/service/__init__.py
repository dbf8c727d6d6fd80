"""`demur serve`: an HTTP service over one state, and the pages on which people review its rows."""
