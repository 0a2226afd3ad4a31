"""The playground: a page in the browser, and the server that trains for it."""
